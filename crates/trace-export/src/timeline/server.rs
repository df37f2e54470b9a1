//! Gives the page its parts over HTTP, and nothing else. `web/timeline/served.js` asks for them.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::net::TcpListener;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tiny_http::{Header, Request, Response};

use super::Timeline;
use super::lull::Lull;
use super::matches::{Matches, Query};
use super::rows::Block;
use super::store::{self, Store};

/// Enough for a filter that names a million tasks.
const LONGEST_BODY: u64 = 16 << 20;
const LOOPBACK_NAMES: [&str; 2] = ["127.0.0.1", "localhost"];

const HTML: &str = "text/html; charset=utf-8";
const DATA: &str = "application/octet-stream";
const TEXT: &str = "text/plain; charset=utf-8";

/// An HTTP status, and the reason.
struct Refusal(u16, String);

impl<E: std::error::Error> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(400, error.to_string())
    }
}

fn not_found() -> Refusal {
    Refusal(404, "there is nothing here; use the address that `tcmd view --serve` printed".into())
}

/// The latest `KEPT` of something, by number.
struct Recent<T, const KEPT: usize>(Mutex<VecDeque<(usize, Arc<T>)>>);

impl<T, const KEPT: usize> Recent<T, KEPT> {
    /// Others wait while it is made, since they mostly want the same.
    fn get(
        &self,
        number: usize,
        make: impl FnOnce() -> Result<T, Refusal>,
    ) -> Result<Arc<T>, Refusal> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = all.iter().position(|(own, _)| *own == number).and_then(|at| all.remove(at));
        let item = kept.map_or_else(|| make().map(Arc::new), |(_, item)| Ok(item))?;
        all.push_front((number, Arc::clone(&item)));
        all.truncate(KEPT);
        Ok(item)
    }
}

/// What a filter found.
#[derive(Serialize)]
struct Found {
    id: usize,
    events: u64,
    counts: Vec<u32>,
}

pub struct Server<'a> {
    timeline: Timeline<'a>,
    http: tiny_http::Server,
    port: u16,
    token: String,
    blocks: Recent<Block, 16>,
    matches: Recent<Matches, 3>,
    /// The number of the latest filter. An earlier one gives up.
    latest_filter: AtomicUsize,
    blocks_filtered: AtomicUsize,
    lull: Lull,
}

impl<'a> Server<'a> {
    /// `listener` is on 127.0.0.1.
    pub fn new(timeline: Timeline<'a>, listener: TcpListener) -> io::Result<Self> {
        let mut random = [0; 16];
        File::open("/dev/urandom")?.read_exact(&mut random)?;
        Ok(Self {
            timeline,
            port: listener.local_addr()?.port(),
            http: tiny_http::Server::from_listener(listener, None).map_err(io::Error::other)?,
            token: format!("{:032x}", u128::from_le_bytes(random)),
            blocks: Recent(Mutex::default()),
            matches: Recent(Mutex::default()),
            latest_filter: AtomicUsize::new(0),
            blocks_filtered: AtomicUsize::new(0),
            lull: Lull::default(),
        })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Whoever has it can read the trace.
    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.token)
    }

    /// Answers requests until the listener fails.
    pub fn run(&self) -> io::Error {
        std::thread::scope(|scope| {
            loop {
                match self.http.recv() {
                    Ok(request) => drop(scope.spawn(|| self.respond(request))),
                    Err(error) => break error,
                }
            }
        })
    }

    fn respond(&self, mut request: Request) {
        let answer = self.admit(&request).and_then(|part| self.answer(&part, &mut request));
        let (status, (media, body)) = match answer {
            Ok(answer) => (200, answer),
            Err(Refusal(status, reason)) => (status, (TEXT, reason.into_bytes())),
        };
        let mut response =
            Response::from_data(body).with_status_code(status).with_chunked_threshold(usize::MAX);
        for (name, value) in [
            ("Content-Type", media),
            ("Cache-Control", "no-store"),
            ("Cross-Origin-Resource-Policy", "same-origin"),
            ("Referrer-Policy", "same-origin"),
            ("X-Content-Type-Options", "nosniff"),
            ("X-Frame-Options", "DENY"),
        ] {
            response.add_header(Header::from_bytes(name, value).expect("they are ASCII"));
        }
        // The page has gone, or no longer wants it.
        let _ = request.respond(response);
    }

    /// The part that is asked for, if the request is from the page itself.
    fn admit(&self, request: &Request) -> Result<String, Refusal> {
        let header = |name| {
            let found = request.headers().iter().find(|header| header.field.equiv(name));
            found.map(|header| header.value.as_str())
        };
        // Another name may be a site's that was pointed at this machine. The port may be a tunnel's.
        let host = header("Host").unwrap_or_default();
        let name = host.split_once(':').map_or(host, |(name, _)| name);
        let is_own = |origin: &str| origin.strip_prefix("http://") == Some(host);
        if !LOOPBACK_NAMES.contains(&name) || !header("Origin").is_none_or(is_own) {
            return Err(Refusal(403, "only the timeline's own page may ask for this".into()));
        }
        let path = request.url().strip_prefix('/').and_then(|path| path.split_once('/'));
        let (token, part) = path.ok_or_else(not_found)?;
        // The time that this takes tells nothing of how much was right.
        let wrong = token.bytes().zip(self.token.bytes()).fold(0, |wrong, (a, b)| wrong | (a ^ b));
        (wrong == 0 && token.len() == self.token.len()).then(|| part.into()).ok_or_else(not_found)
    }

    fn answer(
        &self,
        part: &str,
        request: &mut Request,
    ) -> Result<(&'static str, Vec<u8>), Refusal> {
        let Timeline { index, .. } = &self.timeline;
        let number = |text: &str| text.parse::<usize>().map_err(|_| not_found());
        let data = match part.split('/').collect::<Vec<_>>()[..] {
            [""] => {
                // A latency section is short, and its entries are no events for a filter.
                let mut page = Vec::new();
                self.timeline.write_page(index.contents.lists_section, &mut page)?;
                return Ok((HTML, page));
            }
            ["overview"] => serde_json::to_vec(&index.contents.overview)?,
            ["findings"] => serde_json::to_vec(self.timeline.findings(&self.lull))?,
            ["pieces"] => self.pieces(&index.store, body(request)?)?,
            [part, block] if Block::PARTS.contains(&part) => {
                self.block(number(block)?)?.json(part)?
            }
            ["matches"] => serde_json::to_vec(&self.filter(&body(request)?)?)?,
            ["matches", "progress"] => serde_json::to_vec(&self.blocks_filtered.load(Relaxed))?,
            ["matches", id, "pieces"] => {
                self.pieces(&self.found(number(id)?)?.ticks, body(request)?)?
            }
            ["matches", id, block] => {
                let places = self.found(number(id)?)?.places(number(block)?);
                serde_json::to_vec(&places.ok_or_else(not_found)?)?
            }
            _ => return Err(not_found()),
        };
        Ok((DATA, data))
    }

    fn pieces(&self, store: &Store, mut request: store::Request) -> io::Result<Vec<u8>> {
        self.lull.interrupt(Instant::now());
        let (origin, mut pieces) = (self.timeline.index.contents.origin, Vec::new());
        request.start = request.start.saturating_add(origin);
        request.end = request.end.saturating_add(origin);
        store.answer(&request, origin, &mut pieces).map(|()| pieces)
    }

    fn block(&self, number: usize) -> Result<Arc<Block>, Refusal> {
        self.blocks.get(number, || {
            let mut first = None;
            self.timeline.read_blocks(number, |block| {
                first = Some(block);
                ControlFlow::Break(())
            })?;
            first.ok_or_else(not_found)
        })
    }

    fn filter(&self, query: &Query) -> Result<Found, Refusal> {
        let id = self.latest_filter.fetch_add(1, Relaxed) + 1;
        let is_latest = || self.latest_filter.load(Relaxed) == id;
        let matches = Matches::find(&self.timeline, query, |blocks| {
            self.blocks_filtered.store(blocks, Relaxed);
            if is_latest() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        if !is_latest() {
            return Err(Refusal(409, "a later filter has taken this one's place".into()));
        }
        let matches = self.matches.get(id, || Ok(matches))?;
        Ok(Found { id, events: matches.events, counts: matches.counts() })
    }

    fn found(&self, id: usize) -> Result<Arc<Matches>, Refusal> {
        self.matches
            .get(id, || Err(Refusal(410, "this filter is forgotten; reload the page".into())))
    }
}

fn body<T: DeserializeOwned>(request: &mut Request) -> io::Result<T> {
    let mut bytes = Vec::new();
    request.as_reader().take(LONGEST_BODY).read_to_end(&mut bytes)?;
    Ok(serde_json::from_slice(&bytes)?)
}
