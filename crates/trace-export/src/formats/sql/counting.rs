//! Lets a table count its own rows. SQLite has no way to hand a count down, and takes longer to
//! fetch a row than the reader does to find it.

use std::sync::LazyLock;

use regex::Regex;

use crate::formats::schema::Heading;

/// A hidden column of each table of events: how many equal rows this one stands for. Only for a
/// query that uses it can that be more than 1.
pub const WEIGHT: Heading = Heading::long("row weight");

const COUNT: &str = r"(?i)\bcount\s*\(\s*[*1]?\s*\)";

/// A statement with the same rows that sums the weights, if `sql` is sure to have one.
///
/// It is if its only parentheses are those of counts: it then has no other aggregate, no window and
/// no subquery. An outer join would make rows without a weight, and a comment could hide a quote.
pub fn weighted(sql: &str) -> Option<String> {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        let simple = format!(r#"(?i)^\s*select\b(?:{COUNT}|[^()'"`\[]|'[^()']*'|"[^()"]*")*$"#);
        [COUNT, &simple, r"(?i)join|--|/\*"].map(|it| Regex::new(it).expect("they are valid"))
    });
    let [count, simple, doubtful] = &*PATTERNS;
    let sum = format!("coalesce(sum(\"{}\"), 0)", WEIGHT.0);
    (count.is_match(sql) && simple.is_match(sql) && !doubtful.is_match(sql))
        .then(|| count.replace_all(sql, sum).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_statement_with_nothing_but_counts_is_weighted() {
        assert_eq!(
            weighted(
                " select comm, COUNT( * ) FROM f WHERE comm != 'x' GROUP BY 1 ORDER BY count(1);"
            )
            .unwrap(),
            " select comm, coalesce(sum(\"row weight\"), 0) FROM f WHERE comm != 'x' GROUP BY 1 \
             ORDER BY coalesce(sum(\"row weight\"), 0);"
        );
        for sql in [
            "SELECT pid FROM f GROUP BY pid",
            "SELECT count(*), sum(cpu) FROM f",
            "SELECT count(*), count(pid) FROM f",
            "SELECT count(*) OVER () FROM f",
            "SELECT count(*) FROM (SELECT * FROM f LIMIT 3)",
            "SELECT count(*) FROM threads LEFT JOIN f ON f.pid = threads.pid",
            "SELECT count(*), 'count(*)' FROM f",
            "SELECT count(*) AS [count(*)] FROM f",
            "SELECT count(*) /* ' */, 'count(*)' /* ' */ FROM f",
            "SELECT discount(*) FROM f",
            "CREATE VIEW v AS SELECT count(*) FROM f",
        ] {
            assert_eq!(weighted(sql), None, "{sql}");
        }
    }
}
