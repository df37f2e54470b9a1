//! A list of lines that scrolls both ways, with one of them chosen.

use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::widgets::Paragraph;

use crate::console::wants_colour;

const HOT_PERCENT: f64 = 5.0;
const WARM_PERCENT: f64 = 0.5;
const SIDEWAYS_STEP: u16 = 16;

#[derive(Default, Clone, Copy)]
pub struct Page {
    /// The chosen line.
    pub line: usize,
    /// How many columns are hidden at the left.
    pub left: u16,
    /// The first line that is visible.
    top: usize,
    height: usize,
    /// Whether a visible line goes on beyond the right edge.
    pub is_cut: bool,
}

impl Page {
    /// False if the key does not move in a list of `count` lines.
    pub fn press(&mut self, code: KeyCode, count: usize) -> bool {
        match code {
            KeyCode::Up | KeyCode::Char('k') => self.line = self.line.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => self.line += 1,
            KeyCode::PageUp => self.line = self.line.saturating_sub(self.height),
            KeyCode::PageDown | KeyCode::Char(' ') => self.line += self.height,
            KeyCode::Home => (self.line, self.left) = (0, 0),
            KeyCode::End => self.line = count,
            KeyCode::Char('<') => self.left = self.left.saturating_sub(SIDEWAYS_STEP),
            KeyCode::Char('>') => {
                self.left = self.left.saturating_add(if self.is_cut { SIDEWAYS_STEP } else { 0 })
            }
            _ => return false,
        }
        self.line = self.line.min(count.saturating_sub(1));
        true
    }

    /// `lines` come with their percentages.
    pub fn draw<'a>(
        &mut self,
        lines: impl Iterator<Item = (f64, &'a str)>,
        frame: &mut Frame<'_>,
        body: Rect,
    ) {
        self.height = usize::from(body.height).max(1);
        self.top = self.top.clamp((self.line + 1).saturating_sub(self.height), self.line);
        self.is_cut = false;
        for ((index, (percent, text)), area) in lines.enumerate().skip(self.top).zip(body.rows()) {
            let style = if index == self.line { Style::new().reversed() } else { heat(percent) };
            let width = ratatui::text::Line::from(text).width();
            self.is_cut |= width > usize::from(self.left) + usize::from(area.width);
            frame.render_widget(Paragraph::new(text).style(style).scroll((0, self.left)), area);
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
