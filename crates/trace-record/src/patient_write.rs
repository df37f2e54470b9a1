//! Writes to a pipe or a socket whose reader may stall.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

const TICK: Duration = Duration::from_millis(250);

/// Writes all of `bytes`. While the reader takes nothing, it keeps asking `give_up`, with the time
/// that the stall has lasted, and fails with what that returns.
pub fn write_all(
    output: BorrowedFd<'_>,
    mut bytes: &[u8],
    mut give_up: impl FnMut(Duration) -> Option<io::Error>,
) -> io::Result<()> {
    let tick = PollTimeout::try_from(TICK).unwrap_or(PollTimeout::MAX);
    let mut stalled = Duration::ZERO;
    while !bytes.is_empty() {
        let written = match poll(&mut [PollFd::new(output, PollFlags::POLLOUT)], tick) {
            Ok(0) => {
                stalled += TICK;
                give_up(stalled).map_or(Ok(()), Err)?;
                continue;
            }
            // A pipe that polls as writable takes this much without blocking.
            Ok(_) => nix::unistd::write(output, &bytes[..bytes.len().min(libc::PIPE_BUF)]),
            Err(errno) => Err(errno),
        };
        match written {
            Err(Errno::EINTR | Errno::EAGAIN) => {}
            written => (bytes, stalled) = (&bytes[written?..], Duration::ZERO),
        }
    }
    Ok(())
}
