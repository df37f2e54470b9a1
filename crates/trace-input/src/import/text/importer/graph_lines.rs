//! Gives each of function_graph's lines its task and its time, where columns for them are missing.

use trace_format::saved_text::Line;

use super::super::graph::{Action, GraphLine};
use super::{Done, Importer};
use crate::import::EventHead;

/// The most text that waits to learn its task.
const MOST_WAITING: usize = 16 << 20;

impl Importer {
    pub(super) fn graph_line(&mut self, line: &Line<'_>, graph: &GraphLine<'_>) -> Done {
        self.close_event(true)?;
        let cpu = graph.cpu.unwrap_or(0);
        self.tally.is_graph = true;
        self.bodies.has_cut_names = true;
        match graph.action {
            Action::Arrow => Ok(()),
            Action::Switch { previous, next } => {
                [previous, next].into_iter().for_each(|task| self.name_task(task, true));
                self.running.insert(cpu, next.pid);
                self.stop_waiting(cpu, previous.pid)
            }
            _ => {
                self.tally.events += 1;
                graph.task.into_iter().for_each(|task| self.name_task(task, true));
                let pid = graph.task.map(|task| task.pid).or(self.running.get(&cpu).copied());
                if let Some(pid) = pid {
                    return self.write_graph_line(cpu, pid, graph);
                }
                let waiting = self.waiting.entry(cpu).or_default();
                waiting.extend_from_slice(line.text);
                waiting.push(b'\n');
                self.waiting_size += line.text.len();
                if self.waiting_size > MOST_WAITING { self.give_up_waiting() } else { Ok(()) }
            }
        }
    }

    pub(super) fn stop_waiting(&mut self, cpu: u32, pid: i32) -> Done {
        let text = self.waiting.remove(&cpu).unwrap_or_default();
        let mut lines = text.split(|&byte| byte == b'\n').filter_map(GraphLine::parse);
        lines.try_for_each(|line| self.write_graph_line(cpu, pid, &line))
    }

    pub(super) fn give_up_waiting(&mut self) -> Done {
        while let Some(&cpu) = self.waiting.keys().next() {
            self.running.insert(cpu, -1);
            self.stop_waiting(cpu, -1)?;
        }
        self.waiting_size = 0;
        Ok(())
    }

    fn write_graph_line(&mut self, cpu: u32, pid: i32, line: &GraphLine<'_>) -> Done {
        let flags = line.flags.unwrap_or_default();
        let (buffer, preempt_count) = (self.buffer, flags.preempt_count);
        let mut head = EventHead { buffer, cpu, time: 0, pid, flags: flags.bits, preempt_count };
        head.time = line.time.unwrap_or_else(|| self.graph.made_up_time(&head, line));
        self.tally.lacks_times |= line.time.is_none();
        if let Action::Comment(text) = line.action {
            self.graph.settle(&head, &mut self.writer)?;
            // As an event with a made-up time, it would give false waits.
            if line.time.is_none() {
                return self.bodies.print(&head, 0, text, &mut self.writer).map(drop);
            }
            self.tally.lacks_flags |= line.flags.is_none();
            return self.bodies.comment(&head, text, &mut self.writer).map(drop);
        }
        self.graph.write(&head, line, &mut self.writer).map(drop)
    }
}
