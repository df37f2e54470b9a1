//! What either end of a link has to tell while it works.

use std::net::SocketAddr;
use std::path::PathBuf;

use indicatif::HumanBytes;
use trace_record::{Error, describe};

#[doc(hidden)]
pub type Notifier = trace_record::Notifier<Notice>;

#[doc(hidden)]
#[derive(Debug, thiserror::Error)]
pub enum Notice {
    #[error("{0}")]
    Spool(trace_record::Notice),
    #[error("{0} is trace-cmd, so delivery is unconfirmed, and the data is not compressed")]
    ListenerIsTraceCmd(String),
    /// A line that the board printed before tcmd ran.
    #[error("{0}")]
    Banner(String),
    #[error("the file has moved here, as {}", .0.display())]
    Downloaded(PathBuf),
    #[error("what was recorded stays on the board, in {0}")]
    LeftOnBoard(String),
    #[error("{}: {}", path.display(), HumanBytes(*size))]
    Received { path: PathBuf, size: u64 },
    #[error("{}: {} from trace-cmd, so delivery is unconfirmed", path.display(), HumanBytes(*size))]
    ReceivedFromTraceCmd { path: PathBuf, size: u64 },
    #[error("{} holds only what had arrived: {}", path.display(), HumanBytes(*size))]
    ReceivedInPart { path: PathBuf, size: u64 },
    #[error("{}: {}, left unfinished by an earlier listener", path.display(), HumanBytes(*size))]
    FinishedLeftover { path: PathBuf, size: u64 },
    #[error("{}", describe(.0))]
    LeftoverFailed(Error),
    #[error("{}: {damage}", path.display())]
    Damaged { path: PathBuf, damage: String },
    #[error(
        "listening on {address}{}; files go to {}",
        if address.ip().is_loopback() { " (loopback only; boards need --bind ADDRESS)" } else { "" },
        folder.display()
    )]
    Listening { address: SocketAddr, folder: PathBuf },
    #[error("whoever reaches this port can fill that folder; --allow CIDR limits the peers")]
    OpenToAll,
    #[error("{0}: turned away: --allow does not list it")]
    TurnedAway(SocketAddr),
    #[error("{peer}: {}", describe(error))]
    PeerFailed { peer: SocketAddr, error: Error },
}

impl Notice {
    pub fn is_warning(&self) -> bool {
        match self {
            Self::Spool(notice) => notice.is_warning(),
            Self::Banner(_)
            | Self::Downloaded(_)
            | Self::Received { .. }
            | Self::FinishedLeftover { .. }
            | Self::Listening { .. } => false,
            _ => true,
        }
    }
}

/// `notifier`, as the spool's code takes it.
pub(crate) fn for_spool(notifier: &Notifier) -> trace_record::Notifier {
    let notifier = notifier.clone();
    trace_record::Notifier::new(move |notice| notifier.tell(Notice::Spool(notice)))
}
