//! An open trace.

use std::io::BufRead;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use crate::container::{Contents, LatencyData};
use crate::damage::DamageLog;
use crate::input::Content;
use crate::read::{self, SeekCache, TextReader, TrimmedStart};
use crate::source::FileBytes;
use crate::{
    Buffer, Compression, Damage, Description, Error, FileVersion, Metadata, Outline, Progress,
    Records, Selection,
};

/// A trace.dat, or a latency tracer's text. A clone shares the open file.
#[derive(Debug, Clone)]
pub struct Trace(pub(crate) Arc<Opened>);

#[derive(Debug)]
pub(crate) struct Opened {
    pub source: FileBytes,
    pub damage: DamageLog,
    pub latency: Option<LatencyData>,
    metadata: Arc<Metadata>,
    buffers: Vec<Buffer>,
    version: Option<FileVersion>,
    compression: Compression,
    outline: Outline,
    pub progress: OnceLock<Progress>,
    pub seek_cache: Arc<SeekCache>,
    trimmed: OnceLock<Vec<TrimmedStart>>,
}

impl Trace {
    /// Opens a file, or standard input for `-`, and reads its index.
    ///
    /// A pipe, or a file wrapped in gzip or zstd, is first copied to a nameless temporary file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Content::open(path.as_ref())?.into_trace()
    }

    /// Opens a file that is in memory.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, Error> {
        Content::from_bytes(bytes)?.into_trace()
    }

    pub(crate) fn from_latency_text(source: FileBytes, damage: DamageLog) -> Self {
        Self(Arc::new(Opened {
            latency: Some(LatencyData::plain(0, source.len())),
            source,
            damage,
            metadata: Arc::new(Metadata::new(&Description::native(4096))),
            buffers: Vec::new(),
            version: None,
            compression: Compression::None,
            outline: Outline::default(),
            progress: OnceLock::new(),
            seek_cache: Arc::default(),
            trimmed: OnceLock::new(),
        }))
    }

    pub(crate) fn from_trace_dat(source: FileBytes, damage: DamageLog) -> Result<Self, Error> {
        Ok(Self(Arc::new(Self::read_index(source, damage)?)))
    }

    /// Opens the trace.dat that another kind of input was converted into.
    pub(crate) fn from_scratch(source: FileBytes) -> Result<Self, Error> {
        let opened = Self::read_index(source, DamageLog::default())?;
        Ok(Self(Arc::new(Opened { version: None, ..opened })))
    }

    fn read_index(source: FileBytes, damage: DamageLog) -> Result<Opened, Error> {
        let Contents { version, compression, facts, mut buffers, latency, outline } =
            Contents::read(&source, &damage)?;
        let metadata = Arc::new(Metadata::from_facts(facts, damage.clone()));
        for buffer in &mut buffers {
            buffer.is_scaled = metadata.time.scale.is_some();
        }
        let version = Some(version);
        Ok(Opened {
            source,
            damage,
            latency,
            metadata,
            buffers,
            version,
            compression,
            outline,
            progress: OnceLock::new(),
            seek_cache: Arc::default(),
            trimmed: OnceLock::new(),
        })
    }

    /// Makes every pass over the records tell `progress` how far it is.
    #[doc(hidden)]
    pub fn with_progress(self, progress: Option<Progress>) -> Self {
        progress.inspect(|&progress| _ = self.0.progress.set(progress));
        self
    }

    /// The event formats, symbols, task names and options.
    pub fn metadata(&self) -> &Arc<Metadata> {
        &self.0.metadata
    }

    /// The buffers of binary events; the top one, if it is there, comes first.
    pub fn buffers(&self) -> &[Buffer] {
        &self.0.buffers
    }

    /// Whether it holds the text of a latency tracer. It may hold events as well.
    pub fn has_latency_text(&self) -> bool {
        self.0.latency.is_some()
    }

    /// The text of a latency tracer, from its start. Damage ends it early, or leaves a gap.
    pub fn latency_text(&self) -> Option<impl BufRead + Send + use<>> {
        self.0.latency.as_ref().map(|latency| TextReader::new(self, latency))
    }

    /// Every event and loss, in time order.
    pub fn records(&self) -> Records {
        self.select(Selection::default())
    }

    /// Some events and losses, in time order.
    pub fn select(&self, selection: Selection) -> Records {
        Records::merge([(self.clone(), selection)])
    }

    /// The times of the first and last event of a CPU in the `buffer`th buffer, found without
    /// reading those between.
    pub fn time_span(&self, buffer: usize, cpu: u32) -> Option<(u64, u64)> {
        self.time_span_on(&Selection::default(), buffer, cpu)
    }

    /// [`Trace::time_span`] on the time scale of `selection`, whose other choices do not count.
    pub(crate) fn time_span_on(
        &self,
        selection: &Selection,
        buffer: usize,
        cpu: u32,
    ) -> Option<(u64, u64)> {
        let buffer = self.buffers().get(buffer)?;
        read::time_span(self, selection, buffer, buffer.cpus.iter().find(|data| data.cpu == cpu)?)
    }

    /// The starts that a flight recorder gave up without marking them.
    pub(crate) fn unmarked_starts(&self) -> &[TrimmedStart] {
        self.0.trimmed.get_or_init(|| read::infer_trimmed_starts(self))
    }

    /// Each buffer's name and CPU whose first loss is what a flight recorder gave up.
    #[doc(hidden)]
    pub fn trimmed_cpus(&self) -> Vec<(String, u32)> {
        let inferred =
            self.unmarked_starts().iter().map(|start| (start.instance.clone(), start.cpu));
        self.metadata().extras().trimmed.iter().cloned().chain(inferred).collect()
    }

    /// What was found missing or broken, on opening and by all reading since. Ask after reading.
    pub fn damage(&self) -> Vec<Damage> {
        self.0.damage.all()
    }

    /// The file's version; `None` if the input is no trace.dat.
    pub fn version(&self) -> Option<FileVersion> {
        self.0.version
    }

    /// The compression inside the file.
    pub fn compression(&self) -> Compression {
        self.0.compression
    }

    /// The file's structure as it is stored.
    #[doc(hidden)]
    pub fn outline(&self) -> &Outline {
        &self.0.outline
    }
}
