//! The file of `--suppress`: findings to hide, and the user's own allocator wrappers.

use crate::toml_file;
use anyhow::Result;
use serde::Deserialize;
use std::path::Path;
use syclscope_proto::names::Named;
use syclscope_proto::v1::{FindingKind, Rules, Suppression};
use toml::Spanned;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    suppress: Vec<Spanned<Rule>>,
    #[serde(default)]
    wrappers: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Rule {
    kind: Option<Kind>,
    function: String,
    file: String,
    module: String,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Kind(FindingKind);

impl TryFrom<String> for Kind {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let kinds = || FindingKind::all().map(|kind| kind.name()).collect::<Vec<_>>().join(", ");
        let kind = FindingKind::parse(&name);
        kind.map(Self).ok_or_else(|| format!("{name:?} is not a kind of finding; the kinds are {}", kinds()))
    }
}

pub fn read(path: Option<&Path>) -> Result<Rules> {
    let Some(path) = path else { return Ok(Rules::default()) };
    let file = toml_file::read_checked(path, |file: &File| {
        let is_empty = |rule: &Rule| {
            rule.kind.is_none() && [&rule.function, &rule.file, &rule.module].iter().all(|pattern| pattern.is_empty())
        };
        let empty = file.suppress.iter().find(|rule| is_empty(rule.get_ref()));
        empty.map(|rule| {
            (rule.span().start, "this rule would hide every finding; give it a kind, function, file or module")
        })
    })?;
    let suppress = file.suppress.into_iter().map(Spanned::into_inner);
    let suppress = suppress.map(|Rule { kind, function, file, module }| Suppression {
        kind: kind.map_or(0, |Kind(kind)| kind.into()),
        function,
        file,
        module,
    });
    Ok(Rules { suppress: suppress.collect(), wrappers: file.wrappers })
}
