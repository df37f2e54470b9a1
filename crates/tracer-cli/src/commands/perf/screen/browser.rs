//! The keys and the picture of the table browser.

use ratatui::Frame;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Color, Style};
use ratatui::widgets::Paragraph;
use trace_perf::Profile;
use trace_perf::annotate::{Annotation, Options};
use trace_perf::report::{Direction, EventCounts, StackCounts};
use trace_print::perf::annotate;
use trace_print::perf::outline::Outline;
use trace_print::perf::report::View;
use trace_print::safe::printable;

use crate::commands::perf::input::SymbolArgs;
use crate::console::wants_colour;

const HOT_PERCENT: f64 = 5.0;
const WARM_PERCENT: f64 = 0.5;

#[derive(Clone, Copy)]
pub struct Data<'a> {
    pub profile: &'a Profile,
    pub events: &'a EventCounts,
}

/// The chosen line of a list, and the first that is visible.
#[derive(Default, Clone, Copy)]
struct Cursor {
    line: usize,
    top: usize,
}

pub struct Browser<'a> {
    pub is_closed: bool,
    pub is_paused: bool,
    is_live: bool,
    is_searching: bool,
    view: View,
    symbols: &'a SymbolArgs,
    /// The place among the events that have samples.
    event: usize,
    title: String,
    message: Option<String>,
    outline: Outline,
    cursor: Cursor,
    /// An annotated function covers the table: its lines with their percentages, and its cursor.
    annotation: Option<(Vec<(f64, String)>, Cursor)>,
    page: usize,
}

impl<'a> Browser<'a> {
    pub fn new(view: View, symbols: &'a SymbolArgs, is_live: bool) -> Self {
        let direction = if view.direction() == Some(Direction::Callers) {
            Direction::Callers
        } else {
            Direction::Callees
        };
        Self {
            is_closed: false,
            is_paused: false,
            is_live,
            is_searching: false,
            view,
            symbols,
            event: 0,
            title: "Collecting samples".to_owned(),
            message: None,
            outline: Outline::new(direction),
            cursor: Cursor::default(),
            annotation: None,
            page: 1,
        }
    }

    fn counts<'d>(&self, data: Data<'d>) -> Option<(usize, &'d StackCounts)> {
        data.events.sampled().nth(self.event.checked_rem(data.events.sampled().count())?)
    }

    /// Takes the numbers anew. Unless it is at the top, the cursor stays with its row.
    pub fn update(&mut self, data: Data<'_>) {
        let Some((index, counts)) = self.counts(data) else { return };
        let chosen = self
            .outline
            .lines
            .get(self.cursor.line)
            .filter(|_| self.cursor.line > 0)
            .map(|line| line.path.clone());
        self.outline.rebuild(counts, &self.view);
        let same = self.outline.lines.iter().position(|line| Some(&line.path) == chosen.as_ref());
        self.cursor.line =
            same.unwrap_or(self.cursor.line).min(self.outline.lines.len().saturating_sub(1));
        let (summary, event) =
            (data.profile.summary(), printable(&data.profile.metadata().events[index].name));
        self.title = format!(
            "Samples: {} of event '{event}', lost: {}",
            counts.total().samples,
            summary.lost
        );
        if summary.cut_short > 0 {
            self.title += &format!(", stacks cut short: {}", summary.cut_short);
        }
        if !summary.damage.is_empty() || !summary.warnings.is_empty() {
            self.title += ", warnings follow on exit";
        }
    }

    pub fn press(&mut self, key: KeyEvent, data: Data<'_>) {
        self.message = None;
        match key.code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => {
                self.is_closed = true
            }
            code if self.is_searching => self.type_search(code, data),
            code if self.move_cursor(code) => {}
            KeyCode::Char('q') | KeyCode::Esc | KeyCode::Left if self.annotation.is_some() => {
                self.annotation = None
            }
            _ if self.annotation.is_some() => {}
            KeyCode::Char('q') => self.is_closed = true,
            KeyCode::Char('/') => self.is_searching = true,
            KeyCode::Char('a') => self.annotate(data),
            KeyCode::Char('f') if self.is_live => self.is_paused = !self.is_paused,
            code if self.change_table(code) => self.update(data),
            _ => {}
        }
    }

    fn type_search(&mut self, code: KeyCode, data: Data<'_>) {
        match code {
            KeyCode::Char(letter) => self.outline.search.push(letter),
            KeyCode::Backspace => _ = self.outline.search.pop(),
            KeyCode::Esc => self.outline.search.clear(),
            _ => {}
        }
        self.is_searching = !matches!(code, KeyCode::Enter | KeyCode::Esc);
        self.update(data);
    }

    /// False if the key does not move it.
    fn move_cursor(&mut self, code: KeyCode) -> bool {
        let (count, cursor) = match &mut self.annotation {
            Some((lines, cursor)) => (lines.len(), cursor),
            None => (self.outline.lines.len(), &mut self.cursor),
        };
        let line = match code {
            KeyCode::Up | KeyCode::Char('k') => cursor.line.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => cursor.line + 1,
            KeyCode::PageUp => cursor.line.saturating_sub(self.page),
            KeyCode::PageDown | KeyCode::Char(' ') => cursor.line + self.page,
            KeyCode::Home => 0,
            KeyCode::End => count,
            _ => return false,
        };
        cursor.line = line.min(count.saturating_sub(1));
        true
    }

    /// False if the key does not change it.
    fn change_table(&mut self, code: KeyCode) -> bool {
        let outline = &mut self.outline;
        let path =
            outline.lines.get(self.cursor.line).map(|line| line.path.clone()).unwrap_or_default();
        match code {
            KeyCode::Enter | KeyCode::Char('+') | KeyCode::Left | KeyCode::Right => {
                let was_unfolded = outline.unfolded.remove(&path);
                if code == KeyCode::Right || (code != KeyCode::Left && !was_unfolded) {
                    outline.unfolded.insert(path);
                }
            }
            KeyCode::Char('r') if outline.direction == Direction::Callers => {
                outline.direction = Direction::Callees
            }
            KeyCode::Char('r') => outline.direction = Direction::Callers,
            KeyCode::Char('c') => self.view.children = self.view.has_stacks && !self.view.children,
            KeyCode::Tab => self.event += 1,
            KeyCode::Esc => outline.search.clear(),
            _ => return false,
        }
        true
    }

    fn annotate(&mut self, data: Data<'_>) {
        let site = self.outline.lines.get(self.cursor.line).and_then(|line| line.site.as_ref());
        let (Some(site), Some((_, counts))) = (site, self.counts(data)) else {
            return self.message =
                Some("Choose the row of a function that is not inlined".to_owned());
        };
        let options = Options { symfs: self.symbols.paths().symfs, ..Options::default() };
        match Annotation::of(data.profile, counts, site, &options) {
            Ok(annotation) => {
                self.annotation = Some((annotate::lines(&annotation), Cursor::default()))
            }
            Err(error) => {
                self.message =
                    error.to_string().lines().next().map(|line| printable(line).into_owned())
            }
        }
    }

    fn footer(&self) -> String {
        if self.is_searching {
            return format!("Search: {}_", printable(&self.outline.search));
        }
        let other_direction =
            if self.outline.direction == Direction::Callers { "r callees" } else { "r callers" };
        let keys = [
            (self.view.has_stacks, "Enter unfold"),
            (self.view.has_stacks, other_direction),
            (self.view.has_stacks, "c children"),
            (true, "a annotate"),
            (true, if self.outline.search.is_empty() { "/ search" } else { "Esc all rows" }),
            (true, "Tab event"),
            (self.is_live, if self.is_paused { "f go on" } else { "f freeze" }),
            (true, "q quit"),
        ];
        let keys = keys
            .iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, key)| *key)
            .collect::<Vec<_>>()
            .join("  ");
        self.message.clone().unwrap_or(if self.annotation.is_some() {
            "q back".to_owned()
        } else {
            keys
        })
    }

    pub fn draw(&mut self, frame: &mut Frame<'_>) {
        let (one, rest) = (Constraint::Length(1), Constraint::Fill(1));
        let [title, heading, body, footer] =
            Layout::vertical([one, one, rest, one]).areas(frame.area());
        let bar = Style::new().reversed();
        frame.render_widget(Paragraph::new(self.title.as_str()).style(bar.bold()), title);
        frame.render_widget(Paragraph::new(self.footer()).style(bar), footer);
        self.page = usize::from(body.height).max(1);
        let (lines, cursor): (Vec<_>, _) = match &mut self.annotation {
            Some((lines, cursor)) => {
                (lines.iter().map(|(percent, text)| (*percent, text)).collect(), cursor)
            }
            None => {
                frame.render_widget(
                    Paragraph::new(self.outline.heading.as_str()).style(Style::new().bold()),
                    heading,
                );
                (
                    self.outline.lines.iter().map(|line| (line.percent, &line.text)).collect(),
                    &mut self.cursor,
                )
            }
        };
        cursor.top = cursor.top.clamp((cursor.line + 1).saturating_sub(self.page), cursor.line);
        for ((index, (percent, text)), area) in
            lines.into_iter().enumerate().skip(cursor.top).zip(body.rows())
        {
            let style = if index == cursor.line { bar } else { heat(percent) };
            frame.render_widget(Paragraph::new(text.as_str()).style(style), area);
        }
    }
}

fn heat(percent: f64) -> Style {
    match percent {
        _ if !wants_colour(&std::io::stdout()) => Style::new(),
        HOT_PERCENT.. => Style::new().fg(Color::Red),
        WARM_PERCENT.. => Style::new().fg(Color::Green),
        _ => Style::new(),
    }
}
