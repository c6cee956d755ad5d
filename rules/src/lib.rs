//! The format of the files that `--suppress` takes, and the built-in one: `libraries.toml`.

use serde::Deserialize;
use std::sync::LazyLock;
use syclscope_proto::names::Named;
use syclscope_proto::v1::{self, FindingKind, Rules, Suppression};
use toml::Spanned;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct File {
    suppress: Vec<Spanned<Rule>>,
    wrappers: Vec<String>,
    caches: Vec<String>,
    installed: Vec<String>,
    label: Vec<Spanned<Label>>,
    role: Vec<Spanned<Label>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Rule {
    kind: Option<Kind>,
    function: String,
    file: String,
    module: String,
    innermost: bool,
    called_from: String,
    not_called_from: String,
    max_bytes: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Label {
    name: String,
    #[serde(default)]
    function: String,
    #[serde(default)]
    file: String,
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

impl File {
    /// Where in the text a rule cannot be meant as it is, and why.
    pub fn fault(&self) -> Option<(usize, &'static str)> {
        let fits_all = |label: &&Spanned<Label>| label.get_ref().function.is_empty() && label.get_ref().file.is_empty();
        if let Some(label) = self.label.iter().chain(&self.role).find(fits_all) {
            return Some((label.span().start, "this name would be given to all memory; give it a function or a file"));
        }
        let is_empty = |rule: &Rule| {
            rule.kind.is_none() && [&rule.function, &rule.file, &rule.module].iter().all(|pattern| pattern.is_empty())
        };
        let empty = self.suppress.iter().find(|rule| is_empty(rule.get_ref()))?;
        Some((empty.span().start, "this rule would hide every finding; give it a kind, function, file or module"))
    }
}

impl From<File> for Rules {
    fn from(File { suppress, wrappers, caches, installed, label, role }: File) -> Self {
        let suppress = suppress.into_iter().map(Spanned::into_inner).map(|rule| {
            let Rule { kind, function, file, module, innermost, called_from, not_called_from, max_bytes } = rule;
            let kind = kind.map_or(0, |Kind(kind)| kind.into());
            Suppression { kind, function, file, module, innermost, called_from, not_called_from, max_bytes }
        });
        let [labels, roles] = [label, role].map(|all| {
            all.into_iter()
                .map(Spanned::into_inner)
                .map(|Label { name, function, file }| v1::Label { name, function, file })
                .collect()
        });
        Self { suppress: suppress.collect(), wrappers, caches, installed, labels, roles }
    }
}

static BUILT_IN: LazyLock<Rules> =
    LazyLock::new(|| toml::from_str::<File>(include_str!("../libraries.toml")).expect("a test reads it").into());

/// The user's rules, and then the built-in ones.
pub fn with_built_in(own: Option<Rules>) -> Rules {
    let (mut rules, Rules { suppress, wrappers, caches, installed, labels, roles }) =
        (own.unwrap_or_default(), BUILT_IN.clone());
    rules.suppress.extend(suppress);
    rules.wrappers.extend(wrappers);
    rules.caches.extend(caches);
    rules.installed.extend(installed);
    rules.labels.extend(labels);
    rules.roles.extend(roles);
    rules
}

#[test]
fn the_built_in_rules_hide_only_what_is_left_at_exit() {
    let rules = with_built_in(None).suppress;
    assert!(
        !rules.is_empty()
            && rules.iter().all(|rule| matches!(rule.kind(), FindingKind::Leak | FindingKind::HandleLeak))
    );
}
