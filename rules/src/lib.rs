//! The format of the files that `--suppress` takes, and the built-in one: `libraries.toml`.

use serde::Deserialize;
use std::collections::BTreeMap;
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
    cache: Vec<Spanned<Cache>>,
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
#[serde(deny_unknown_fields)]
struct Cache {
    name: String,
    functions: Vec<String>,
    host: Option<bool>,
    #[serde(default)]
    advice: String,
    #[serde(default)]
    uncached: BTreeMap<String, String>,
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

impl Cache {
    fn fault(&self) -> Option<&'static str> {
        // `env` prints the name for a shell to evaluate.
        let is_variable = |name: &str| {
            name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        if self.name.trim().is_empty() || self.functions.is_empty() {
            Some("a cache needs a name, and at least one pattern in `functions`")
        } else if self.uncached.iter().any(|(name, value)| !is_variable(name) || value.contains('\0')) {
            Some("`uncached` takes environment variables with their values, such as { MY_POOL = \"off\" }")
        } else {
            None
        }
    }
}

impl File {
    /// The offset of the first entry that is well-formed but cannot be what its author meant, and the reason.
    pub fn fault(&self) -> Option<(usize, &'static str)> {
        let fits_all = |label: &&Spanned<Label>| label.get_ref().function.is_empty() && label.get_ref().file.is_empty();
        if let Some(label) = self.label.iter().chain(&self.role).find(fits_all) {
            return Some((label.span().start, "this name would be given to all memory; give it a function or a file"));
        }
        let is_empty = |rule: &Rule| {
            rule.kind.is_none() && [&rule.function, &rule.file, &rule.module].iter().all(|pattern| pattern.is_empty())
        };
        if let Some(empty) = self.suppress.iter().find(|rule| is_empty(rule.get_ref())) {
            let why = "this rule would hide every finding; give it a kind, function, file or module";
            return Some((empty.span().start, why));
        }
        self.cache.iter().find_map(|cache| Some((cache.span().start, cache.get_ref().fault()?)))
    }
}

impl From<File> for Rules {
    fn from(File { suppress, wrappers, caches, cache, installed, label, role }: File) -> Self {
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
        let named_caches = Vec::from_iter(cache.into_iter().map(Spanned::into_inner).map(|cache| {
            let Cache { name, functions, host, advice, uncached } = cache;
            v1::Cache { name, functions, host, advice, uncached }
        }));
        Self { suppress: suppress.collect(), wrappers, caches, named_caches, installed, labels, roles }
    }
}

static BUILT_IN: LazyLock<Rules> =
    LazyLock::new(|| toml::from_str::<File>(include_str!("../libraries.toml")).expect("a test reads it").into());

/// The user's rules followed by the built-in ones. The bare patterns of `caches` are moved to the end of
/// `named_caches`.
pub fn with_built_in(own: Option<Rules>) -> Rules {
    let (mut rules, Rules { suppress, wrappers, caches, named_caches, installed, labels, roles }) =
        (own.unwrap_or_default(), BUILT_IN.clone());
    rules.suppress.extend(suppress);
    rules.wrappers.extend(wrappers);
    rules.named_caches.extend(named_caches);
    rules.named_caches.extend(rules.caches.drain(..).chain(caches).map(|pattern| v1::Cache {
        name: format!("the cache of {pattern}"),
        functions: vec![pattern],
        ..v1::Cache::default()
    }));
    rules.installed.extend(installed);
    rules.labels.extend(labels);
    rules.roles.extend(roles);
    rules
}

#[test]
fn the_built_in_rules_hide_only_what_is_left_at_exit_and_xlas_early_frees() {
    let rules = with_built_in(None).suppress;
    let others = rules.iter().filter(|rule| !matches!(rule.kind(), FindingKind::Leak | FindingKind::HandleLeak));
    let others = Vec::from_iter(others.map(|rule| (rule.kind(), rule.function.as_str())));
    assert_eq!(others, [(FindingKind::FreedInFlight, "stream_executor::*")]);
}

#[test]
fn a_cache_needs_a_name_a_pattern_and_real_variables() {
    let fault = |cache: &str| toml::from_str::<File>(&format!("cache = [{{ {cache} }}]")).unwrap().fault().is_some();
    assert!(toml::from_str::<File>(include_str!("../libraries.toml")).unwrap().fault().is_none());
    assert!(!fault("name = 'pool', functions = ['Pool::*'], uncached = { POOL_2 = 'a b' }"));
    assert!(fault("name = ' ', functions = ['Pool::*']") && fault("name = 'pool', functions = []"));
    for name in ["", "2POOL", "POOL=off", "a; b"] {
        assert!(fault(&format!("name = 'pool', functions = ['Pool::*'], uncached = {{ '{name}' = '' }}")), "{name}");
    }
}
