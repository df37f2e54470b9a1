//! The names that a print format gives to its fields' values.

use super::expression::{Expr, Operator};
use super::helper::{Helper, Names};
use super::program::Action;
use crate::format::EventFormat;

/// The table of a `__print_flags` or `__print_symbolic`.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ValueNames<'a> {
    pub field: &'a str,
    /// What stands between two flags; `None` if the names are of whole values.
    pub delimiter: Option<String>,
    pub names: Vec<(u64, String)>,
}

impl EventFormat {
    /// The tables that apply to a field's own bits, and not to something computed from them.
    #[doc(hidden)]
    pub fn value_names(&self) -> Vec<ValueNames<'_>> {
        let mut tables = Vec::new();
        for step in self.program().into_iter().flat_map(|program| &program.steps.steps) {
            if let Action::Other(_, expr) | Action::Starred(_, _, expr) = &step.action {
                self.find_tables(expr, &mut tables);
            }
        }
        tables
    }

    fn find_tables<'a>(&'a self, expr: &Expr, tables: &mut Vec<ValueNames<'a>>) {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let table = |value: &Expr, delimiter, names: &Names| {
            let names = names.iter().map(|(value, name)| (*value, text(name))).collect();
            Some(ValueNames { field: self.field_behind(value)?, delimiter, names })
        };
        match expr {
            Expr::Text(helper) => tables.extend(match &**helper {
                Helper::Symbolic { value, names, .. } => table(value, None, names),
                Helper::Flags { value, delimiter, names } => {
                    table(value, Some(text(delimiter)), names)
                }
                _ => None,
            }),
            Expr::Choose(parts) => {
                let [condition, then, otherwise] = &**parts;
                let known = tables.len();
                self.find_tables(then, tables);
                // `REC->flags ? __print_flags(REC->flags, ...) : "none"` names 0.
                if let ([table], Expr::String(name)) = (&mut tables[known..], otherwise)
                    && self.field_tested(condition) == Some(table.field)
                {
                    table.names.push((0, text(name)));
                }
                self.find_tables(otherwise, tables);
            }
            _ => {}
        }
    }

    /// The field that `expr` is, but for casts.
    fn field_tested(&self, expr: &Expr) -> Option<&str> {
        let offset = match expr {
            Expr::Load(offset, _) => *offset,
            Expr::Field(field) => field.offset(),
            Expr::Convert(_, inner) | Expr::Truth(inner) => return self.field_tested(inner),
            _ => return None,
        };
        self.fields().iter().find(|field| field.offset() == offset).map(|field| field.name())
    }

    /// The field that `expr` is, but for casts and a mask.
    fn field_behind(&self, expr: &Expr) -> Option<&str> {
        match expr {
            Expr::Convert(_, inner) => self.field_behind(inner),
            Expr::Binary(Operator::BitAnd, _, operands) => {
                operands[1].constant().and_then(|_| self.field_behind(&operands[0]))
            }
            Expr::Truth(_) => None,
            _ => self.field_tested(expr),
        }
    }
}
