//! Which lines can be probed, and which variables can be read there.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::PathBuf;

use debug_info::dwarf::Type;

use crate::function::{self, Function};
use crate::program::Program;
use crate::resolve::settle_with;
use crate::sites::{self, Spot};
use crate::spec::Argument;
use crate::value::Reader;
use crate::{Error, LineRange, Result, Spec, statements};

/// A kernel header's function can have thousands of copies; this many tell enough.
const MAX_COPIES: usize = 64;

/// The source of one function, or a stretch of one file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listing {
    /// The function, if one was asked for.
    pub function: Option<String>,
    /// The source file, as the compiler knew it.
    pub file: String,
    /// Where that file was found; without it, the lines have no text.
    pub found_at: Option<PathBuf>,
    /// The function's first line, which is its line 0.
    pub first_line: Option<u32>,
    /// The lines.
    pub lines: Vec<ListingLine>,
}

/// One line of source.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ListingLine {
    /// Its number in the file.
    pub number: u32,
    /// Its text.
    pub text: String,
    /// The variables that a probe on it can record; `None` if it cannot be probed.
    pub variables: Option<Vec<String>>,
}

/// The variables at one site.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SiteVariables {
    /// The site in source terms.
    pub description: String,
    /// The variables in scope.
    pub variables: Vec<Variable>,
}

/// A variable in scope.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Variable {
    /// Its name.
    pub name: String,
    /// Its type, roughly as the source spells it.
    pub type_name: String,
    /// Why it cannot be recorded there, if so.
    pub refusal: Option<String>,
}

/// For each line that can be probed, its readable variables.
type Probeable = BTreeMap<u32, Vec<String>>;

pub(crate) fn listings(program: &Program<'_>, range: &LineRange) -> Result<Vec<Listing>> {
    let listings = match &range.function {
        Some(pattern) => {
            let matches = function::find(program, pattern, range.file.as_deref())?;
            if matches.functions.iter().all(|function| function.file.is_none()) {
                return Err(program.needs_dwarf(pattern));
            }
            function_listings(program, &matches.functions, &range.lines)
        }
        None => file_listings(program, range.file.as_deref().unwrap_or_default(), &range.lines)?,
    };
    if listings.iter().all(|listing| listing.lines.is_empty()) {
        return Err(Error::not_found(
            "there is no code on those lines",
            "leave the range out to list them all",
        ));
    }
    Ok(listings)
}

fn function_listings<'a>(
    program: &Program<'a>,
    functions: &[Function<'a>],
    relative: &RangeInclusive<u32>,
) -> Vec<Listing> {
    let mut copies: BTreeMap<(&str, u32), Vec<&Function<'a>>> = BTreeMap::new();
    for function in functions {
        copies
            .entry((function.file.unwrap_or_default(), function.line))
            .or_default()
            .push(function);
    }
    let listing = |((file, first), copies): ((&'a str, u32), Vec<&Function<'a>>)| {
        let wanted =
            first.saturating_add(*relative.start())..=first.saturating_add(*relative.end());
        let (mut probeable, mut last) = (Probeable::new(), first);
        for function in copies.iter().take(MAX_COPIES) {
            for line in statements::lines(&program.body(function), function) {
                last = last.max(line);
                if wanted.contains(&line) {
                    survey(program, function, file, line, &mut probeable);
                }
            }
        }
        let text = debug_info::read_source(file, program.options.source.as_deref(), None);
        // Optimised code often has no instruction of the closing brace's own.
        let closes = |number: u32| {
            text.as_ref()
                .and_then(|(_, lines)| lines.get((number as usize).checked_sub(1)?))
                .is_some_and(|line| line.trim() == "}")
        };
        let last = if last > first && !closes(last) && closes(last.saturating_add(1)) {
            last + 1
        } else {
            last
        };
        let lines = *wanted.start()..=last.min(*wanted.end());
        Listing {
            function: Some(copies[0].signature()),
            first_line: Some(first),
            ..listing(file, text, lines, probeable)
        }
    };
    copies.into_iter().filter(|((file, _), _)| !file.is_empty()).map(listing).collect()
}

fn file_listings(
    program: &Program<'_>,
    file: &str,
    wanted: &RangeInclusive<u32>,
) -> Result<Vec<Listing>> {
    let mut files: BTreeMap<&str, Probeable> = BTreeMap::new();
    let mut copies: BTreeMap<(&str, u32), usize> = BTreeMap::new();
    for (path, line, function) in
        sites::statements_in(program, file, |_, line| wanted.contains(&line))?
    {
        let surveyed = copies.entry((path, line)).or_default();
        *surveyed += 1;
        if *surveyed <= MAX_COPIES {
            survey(program, &function, path, line, files.entry(path).or_default());
        }
    }
    let listings = files.into_iter().map(|(path, probeable)| {
        listing(
            path,
            debug_info::read_source(path, program.options.source.as_deref(), None),
            wanted.clone(),
            probeable,
        )
    });
    Ok(listings.collect())
}

fn listing(
    file: &str,
    text: Option<(PathBuf, Vec<String>)>,
    wanted: RangeInclusive<u32>,
    mut probeable: Probeable,
) -> Listing {
    let (found_at, text) = text.unzip();
    let mut lines: BTreeMap<u32, String> =
        probeable.keys().map(|&number| (number, String::new())).collect();
    lines.extend(
        (1..).zip(text.into_iter().flatten()).filter(|(number, _)| wanted.contains(number)),
    );
    let lines = lines.into_iter().map(|(number, text)| ListingLine {
        number,
        text,
        variables: probeable.remove(&number),
    });
    Listing {
        function: None,
        file: file.to_owned(),
        found_at,
        first_line: None,
        lines: lines.collect(),
    }
}

fn survey<'a>(
    program: &Program<'a>,
    function: &Function<'a>,
    file: &'a str,
    line: u32,
    probeable: &mut Probeable,
) {
    for spot in sites::on_line(program, function, file, line) {
        let names = probeable.entry(line).or_default();
        for variable in variables_at(program, &spot) {
            if variable.refusal.is_none() && !names.contains(&variable.name) {
                names.push(variable.name);
            }
        }
    }
}

fn variables_at<'a>(program: &Program<'a>, spot: &Spot<'a>) -> Vec<Variable> {
    let parameters = Argument::parse("$params").ok().filter(|_| spot.is_entry);
    let (spot, _) = settle_with(program, spot, parameters.as_slice(), false);
    let reader = Reader::new(program, &spot, false);
    let variables = reader.survey().into_iter().map(|(local, outcome)| Variable {
        name: local.name.to_owned(),
        type_name: Type::spell(&local.die),
        refusal: outcome.err().map(|refusal| refusal.to_string()),
    });
    variables.collect()
}

pub(crate) fn variables(
    program: &Program<'_>,
    spec: &Spec,
    with_globals: bool,
) -> Result<Vec<SiteVariables>> {
    let spots = sites::find(program, spec, &mut Vec::new())?;
    if spots.iter().all(|spot| spot.function.is_none()) {
        return Err(program.needs_dwarf(&spec.place_text));
    }
    let describe = |spot: &Spot<'_>, mut variables: Vec<Variable>| {
        let function = spot.function.as_ref()?;
        let mut seen = BTreeSet::new();
        let globals = function.die.unit.globals().filter(|_| with_globals).filter_map(|die| {
            let name = die.qualified_name().filter(|name| seen.insert(name.clone()))?;
            Some(Variable { name, type_name: Type::spell(&die), refusal: None })
        });
        variables.extend(globals);
        Some(SiteVariables { description: spot.description.clone(), variables })
    };
    let sites = spots.iter().filter_map(|spot| {
        let own = if spec.is_return() {
            return_value(program, spot)
        } else {
            variables_at(program, spot)
        };
        describe(spot, own)
    });
    Ok(sites.collect())
}

fn return_value<'a>(program: &Program<'a>, spot: &Spot<'a>) -> Vec<Variable> {
    let describe = || {
        let refusal =
            Reader::new(program, spot, true).read(&Argument::parse("$retval").ok()?).err();
        let type_name = Type::spell(&spot.function.as_ref()?.die);
        Some(Variable {
            name: "$retval".to_owned(),
            type_name,
            refusal: refusal.map(|refusal| refusal.to_string()),
        })
    };
    describe().into_iter().collect()
}
