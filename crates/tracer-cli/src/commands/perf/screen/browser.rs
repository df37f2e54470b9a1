//! The keys and the picture of the table browser.

use ratatui::Frame;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::{Constraint, Layout};
use ratatui::style::Style;
use ratatui::widgets::Paragraph;
use trace_perf::Profile;
use trace_perf::annotate::{Annotation, Options};
use trace_perf::report::{Direction, EventCounts, StackCounts};
use trace_print::perf::annotate;
use trace_print::perf::outline::Outline;
use trace_print::perf::report::View;
use trace_print::safe::printable;

use super::page::Page;
use crate::commands::perf::input::SymbolArgs;

const HELP: &str = "\
Up Down j k      Move; also PgUp, PgDn, Space, Home and End
< >              Scroll sideways; also Shift with Left and Right
Enter            Unfold or fold the line; also Right and Left
E C              Expand all lines, or collapse them
t                Zoom to the row's thread, or back out
d                Zoom to the row's program or library, or back out
/                Only rows with this text
Esc              End the search, and then each zoom
r                Callers or callees
c                With or without children
H                Nested or flat rows
a                Annotate the function
Tab              The next event
f                Freeze top, or go on
? h F1           This help
q                Back, or quit";

#[derive(Clone, Copy)]
pub struct Data<'a> {
    pub profile: &'a Profile,
    pub events: &'a EventCounts,
}

pub struct Browser<'a> {
    pub is_closed: bool,
    pub is_paused: bool,
    is_live: bool,
    is_searching: bool,
    /// Whether the flat rows count children.
    had_children: bool,
    pub view: View,
    symbols: &'a SymbolArgs,
    /// The place among the events that have samples.
    event: usize,
    title: String,
    message: Option<String>,
    outline: Outline,
    cursor: Page,
    /// An annotated function or the help covers the table: lines with their percentages.
    cover: Option<(Vec<(f64, String)>, Page)>,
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
            had_children: view.children,
            view,
            symbols,
            event: 0,
            title: "Collecting samples".to_owned(),
            message: None,
            outline: Outline::new(direction),
            cursor: Page::default(),
            cover: None,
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
        let (summary, subject) =
            (data.profile.summary(), self.view.subject(index, data.profile.metadata()));
        let samples: u64 = counts.totals().iter().map(|total| total.samples).sum();
        self.title = format!("Samples: {samples} of {subject}, lost: {}", summary.lost);
        if let Some((tid, comm)) = &self.outline.thread {
            self.title += &format!(", thread: {}({tid})", printable(comm));
        }
        if let Some(object) = &self.outline.object {
            self.title +=
                &format!(", object: {}", printable(object.rsplit('/').next().unwrap_or_default()));
        }
        if summary.cut_short > 0 {
            self.title += &format!(", stacks cut short: {}", summary.cut_short);
        }
        if !summary.damage.is_empty() || !summary.warnings.is_empty() {
            self.title += ", warnings follow on exit";
        }
    }

    pub fn press(&mut self, key: KeyEvent, data: Data<'_>) {
        self.message = None;
        let line = self.outline.lines.get(self.cursor.line);
        let scrolls = key.modifiers.contains(KeyModifiers::SHIFT)
            || (self.cover.is_none() && line.is_some_and(|line| line.is_unfolded.is_none()));
        let code = match key.code {
            KeyCode::Left if scrolls && !self.is_searching => KeyCode::Char('<'),
            KeyCode::Right if scrolls && !self.is_searching => KeyCode::Char('>'),
            code => code,
        };
        match code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => {
                self.is_closed = true
            }
            code if self.is_searching => self.type_search(code, data),
            code if self.move_cursor(code) => {}
            KeyCode::Char('q') | KeyCode::Esc | KeyCode::Left if self.cover.is_some() => {
                self.cover = None
            }
            _ if self.cover.is_some() => {}
            KeyCode::Char('q') => self.is_closed = true,
            KeyCode::Char('/') => self.is_searching = true,
            KeyCode::Char('?' | 'h') | KeyCode::F(1) => {
                self.cover = Some((
                    HELP.lines().map(|line| (0.0, line.to_owned())).collect(),
                    Page::default(),
                ))
            }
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
        match &mut self.cover {
            Some((lines, page)) => page.press(code, lines.len()),
            None => self.cursor.press(code, self.outline.lines.len()),
        }
    }

    /// False if the key does not change it.
    fn change_table(&mut self, code: KeyCode) -> bool {
        let outline = &mut self.outline;
        let line = outline.lines.get(self.cursor.line);
        match code {
            KeyCode::Enter | KeyCode::Char('+') | KeyCode::Left | KeyCode::Right => {
                let Some((line, was_unfolded)) =
                    line.and_then(|line| Some((line, line.is_unfolded?)))
                else {
                    return false;
                };
                let unfolds = code == KeyCode::Right || (code != KeyCode::Left && !was_unfolded);
                outline.choices.insert(line.path.clone(), unfolds);
            }
            KeyCode::Char(letter @ ('E' | 'C')) => {
                outline.choices.clear();
                outline.unfolds_all = letter == 'E';
            }
            KeyCode::Char('t') => {
                outline.thread =
                    line.filter(|_| outline.thread.is_none()).map(|line| line.thread.clone())
            }
            KeyCode::Char('d') => {
                outline.object =
                    line.filter(|_| outline.object.is_none()).map(|line| line.object.clone())
            }
            KeyCode::Char('r') if outline.direction == Direction::Callers => {
                outline.direction = Direction::Callees
            }
            KeyCode::Char('r') => outline.direction = Direction::Callers,
            KeyCode::Char('c') if !self.view.is_nested => {
                self.view.children = self.view.has_stacks && !self.view.children;
                self.had_children = self.view.children;
            }
            KeyCode::Char('H') if !self.view.columns.is_empty() => {
                // Nested rows have no children's column.
                self.view.is_nested = !self.view.is_nested;
                self.view.children = !self.view.is_nested && self.had_children;
            }
            KeyCode::Tab => self.event += 1,
            KeyCode::Esc if !outline.search.is_empty() => outline.search.clear(),
            KeyCode::Esc if outline.object.is_some() => outline.object = None,
            KeyCode::Esc => outline.thread = None,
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
            Ok(annotation) => self.cover = Some((annotate::lines(&annotation), Page::default())),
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
        let outline = &self.outline;
        let is_narrowed =
            !outline.search.is_empty() || outline.thread.is_some() || outline.object.is_some();
        let keys = [
            (true, "? help"),
            (true, "q quit"),
            (is_narrowed, "Esc all rows"),
            (self.is_live, if self.is_paused { "f go on" } else { "f freeze" }),
            (self.cursor.is_cut || self.cursor.left > 0, "< > scroll"),
            (self.view.has_stacks || self.view.is_nested, "Enter unfold"),
            (true, "a annotate"),
            (true, "/ search"),
            (true, "t thread"),
            (true, "d object"),
            (
                self.view.has_stacks,
                if outline.direction == Direction::Callers { "r callees" } else { "r callers" },
            ),
            (true, "Tab event"),
        ];
        let keys = keys
            .iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, key)| *key)
            .collect::<Vec<_>>()
            .join("  ");
        self.message.clone().unwrap_or(if self.cover.is_some() {
            "q back  j k move  < > scroll".to_owned()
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
        match &mut self.cover {
            Some((lines, page)) => page.draw(
                lines.iter().map(|(percent, text)| (*percent, text.as_str())),
                frame,
                body,
            ),
            None => {
                let text = Paragraph::new(self.outline.heading.as_str()).style(Style::new().bold());
                frame.render_widget(text.scroll((0, self.cursor.left)), heading);
                let lines =
                    self.outline.lines.iter().map(|line| (line.percent, line.text.as_str()));
                self.cursor.draw(lines, frame, body);
            }
        }
        frame.render_widget(Paragraph::new(self.footer()).style(bar), footer);
    }
}
