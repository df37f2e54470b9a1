//! reset's flags. `-b` and `-d` apply to the `-B`, `-a` or `-t` before them.

use tracefs::DynamicKind;

use crate::exit::UsageError;
use crate::plan_args::{Flag, FlagTable, Ordered, number};

const FLAGS: [Flag; 6] = [
    ("-B", Some("NAME"), "Reset this instance, and not the top buffer"),
    ("-a", None, "Reset every instance, and not the top buffer"),
    ("-t", None, "Reset the top buffer as well"),
    ("-b", Some("KIB"), "Resize each CPU's part of the buffers named before it"),
    ("-d", None, "Delete the instances named before it"),
    (
        "-k",
        Some("KIND"),
        "Keep these dynamic events: kprobe, kretprobe, uprobe, uretprobe, eprobe, fprobe, synth or all",
    ),
];

#[derive(Debug)]
struct ResetFlags;

impl FlagTable for ResetFlags {
    const FLAGS: &[Flag] = &FLAGS;
    const HEADING: &str = "What to reset";
}

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  tcmd reset
  tcmd reset -k uprobe -k uretprobe
  tcmd reset -t -b 1024 -a -d")]
pub struct Args {
    #[command(flatten)]
    flags: Ordered<ResetFlags>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Target {
    Top,
    Named(String),
    All,
}

/// Buffers to reset, and what then becomes of them.
#[derive(Debug, PartialEq, Eq)]
pub struct Job {
    pub target: Target,
    pub size_kb: Option<u32>,
    pub delete: bool,
}

impl Job {
    fn new(target: Target) -> Self {
        Self { target, size_kb: None, delete: false }
    }
}

impl Args {
    /// The jobs, and the kinds of dynamic event to keep; `None` keeps them all.
    pub fn read(&self) -> Result<(Vec<Job>, Option<Vec<DynamicKind>>), UsageError> {
        let mut jobs = Vec::new();
        let mut keep = Some(Vec::new());
        for ((flag, ..), value) in self.flags.uses() {
            match flag {
                "-B" => jobs.push(Job::new(Target::Named(value.into()))),
                "-a" => jobs.push(Job::new(Target::All)),
                "-t" => jobs.push(Job::new(Target::Top)),
                "-k" if value == "all" => keep = None,
                "-k" => {
                    let kind = kind(value)?;
                    keep.iter_mut().for_each(|kinds| kinds.push(kind));
                }
                "-b" => last_job(&mut jobs).size_kb = Some(size(value)?),
                _ => mark_deleted(last_job(&mut jobs))?,
            }
        }
        last_job(&mut jobs);
        Ok((jobs, keep))
    }
}

/// The job that a flag applies to: the top buffer, if none has been named.
fn last_job(jobs: &mut Vec<Job>) -> &mut Job {
    if jobs.is_empty() {
        jobs.push(Job::new(Target::Top));
    }
    let last = jobs.len() - 1;
    &mut jobs[last]
}

fn mark_deleted(job: &mut Job) -> Result<(), UsageError> {
    if job.target == Target::Top {
        return Err(UsageError::new(
            "the top buffer cannot be deleted\n  put -d after -B NAME or -a",
        ));
    }
    job.delete = true;
    Ok(())
}

fn size(value: &str) -> Result<u32, UsageError> {
    match number("-b", value)? {
        0 => {
            Err(UsageError::new("a buffer cannot be 0 KiB\n  -b 1 makes it as small as it can be"))
        }
        size => Ok(size),
    }
}

fn kind(name: &str) -> Result<DynamicKind, UsageError> {
    use DynamicKind::*;
    let wanted = if name == "synth" { Synthetic.name() } else { name };
    let mut kinds = [Kprobe, Kretprobe, Uprobe, Uretprobe, Eprobe, Fprobe, Synthetic].into_iter();
    kinds.find(|kind| kind.name() == wanted).ok_or_else(|| {
        UsageError::new(format!(
            "-k {name}: there is no such kind of dynamic event\n  \
             give kprobe, kretprobe, uprobe, uretprobe, eprobe, fprobe, synth or all"
        ))
    })
}
