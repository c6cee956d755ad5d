//! Cuts a C++ function name down to what a person would call it.

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// The name of every lambda. It has no number, since compilers count differently and unrelated edits change the count.
pub const LAMBDA: &str = "{lambda}";

const INLINE_NAMESPACES: [&str; 6] = ["_V1", "_V2", "__cxx11", "__1", "__cxx1998", "__n4861"];
const CLONE_SUFFIXES: [&str; 9] =
    ["cold", "part", "isra", "constprop", "lto_priv", "llvm", "localalias", "__uniq", "extracted"];
const QUALIFIERS: [&str; 5] = ["const", "volatile", "noexcept", "mutable", "&"];
/// Longest first, so that each is matched before its own prefixes.
const OPERATORS: [&str; 39] = [
    "<=>", "<<=", ">>=", "->*", "()", "[]", "->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "++", "--", "+=",
    "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<", ">", "+", "-", "*", "/", "%", "&", "|", "^", "~", "!", "=", ",",
];
/// SYCL's templates nest deeper than the demangler allows by default.
const DEMANGLE_DEPTH: u32 = 192;

/// Demangles `name` if need be, and drops its return type, arguments, template arguments, inline
/// and anonymous namespaces and clone suffixes. Text that it cannot read comes back as it is.
///
/// ```
/// use syclscope_symbols::shorten;
///
/// assert_eq!(shorten("_ZN4sycl3_V15queue4waitEv"), "sycl::queue::wait");
/// assert_eq!(shorten("main::{lambda(int)#1}::operator()(int) const"), "main::{lambda}");
/// ```
pub fn shorten(name: &str) -> String {
    let symbol = without_suffixes(name);
    let demangled = demangle(symbol);
    let parts = scope_path(demangled.as_deref().unwrap_or(symbol));
    if parts.is_empty() { name.to_owned() } else { parts.join("::") }
}

/// Removes a symbol's version, and what the optimiser adds to its copies of a function.
fn without_suffixes(name: &str) -> &str {
    if name.contains([' ', '(']) {
        return name;
    }
    let name = name.split('@').next().unwrap_or(name);
    let suffix = name.match_indices('.').map(|(index, _)| index).find(|&index| {
        let word = name[index + 1..].split('.').next().unwrap_or_default();
        name.starts_with("_Z") || CLONE_SUFFIXES.contains(&word)
    });
    &name[..suffix.unwrap_or(name.len())]
}

fn demangle(symbol: &str) -> Option<String> {
    // Without the prefix, a C function named `f` would be read as the type `float`.
    if !symbol.starts_with("_Z") {
        return None;
    }
    // A thunk goes by the name of its target, which follows one or two offsets.
    let target = [("_ZTh", 2), ("_ZTv", 3)]
        .into_iter()
        .find_map(|(prefix, fields)| Some(format!("_Z{}", symbol.strip_prefix(prefix)?.splitn(fields, '_').last()?)));
    let symbol = target.as_deref().unwrap_or(symbol);
    let parse = ParseOptions::default().recursion_limit(DEMANGLE_DEPTH);
    let print = DemangleOptions::new().no_params().no_return_type().recursion_limit(DEMANGLE_DEPTH);
    Symbol::new_with_options(symbol, &parse).ok()?.demangle(&print).ok()
}

/// The names of the function's scopes, and then its own.
fn scope_path(mut text: &str) -> Vec<String> {
    let mut parts: Vec<String> = Vec::new();
    loop {
        let (part, rest) = component(text);
        let is_call_of_lambda = part == "operator()" && parts.last().is_some_and(|last| last == LAMBDA);
        if !(part.is_empty() || is_call_of_lambda || INLINE_NAMESPACES.contains(&part.as_str())) {
            parts.push(part.clone());
        }
        let (rest, had_arguments) = skip_decorations(rest);
        if let Some(inner) = rest.strip_prefix("::") {
            text = inner;
            continue;
        }
        let name = rest.trim_start_matches([' ', '*', '&']).trim_start_matches("(*");
        if name.is_empty() || name.len() == rest.len() || (had_arguments && part != "decltype") {
            return parts;
        }
        // All so far was the return type.
        parts.clear();
        text = name;
    }
}

/// Splits off one name, which is empty for a scope that is not worth showing.
fn component(text: &str) -> (String, &str) {
    const LAMBDAS: [&str; 5] = ["{lambda", "<lambda", "(lambda", "(anonymous class)", "{unnamed type"];
    const HIDDEN: [&str; 3] = ["(anonymous namespace)", "{anonymous}", "{default arg"];

    if LAMBDAS.iter().any(|start| text.starts_with(start)) {
        return (LAMBDA.to_owned(), skip_group(text));
    }
    if HIDDEN.iter().any(|start| text.starts_with(start)) {
        return (String::new(), skip_group(text));
    }
    if let Some(operator) = operator(text) {
        return operator;
    }
    let (name, rest) = text.split_at(text.find(|c| " *&:<>()[]{}".contains(c)).unwrap_or(text.len()));
    let is_clang_lambda = name.starts_with("$_") || name.starts_with("'lambda");
    (if is_clang_lambda { LAMBDA } else { name }.to_owned(), rest)
}

fn operator(text: &str) -> Option<(String, &str)> {
    let rest = text.strip_prefix("operator")?;
    if let Some(sign) = OPERATORS.iter().find(|sign| rest.starts_with(**sign)) {
        return Some((format!("operator{sign}"), &rest[sign.len()..]));
    }
    // `operator new[]`, a literal or a conversion.
    let (words, rest) = rest.split_at(rest.find(['(', '<']).unwrap_or(rest.len()));
    words.starts_with([' ', '"']).then(|| (format!("operator{}", words.trim_end()), rest))
}

/// Skips what follows a name, and tells whether that included an argument list.
fn skip_decorations(mut text: &str) -> (&str, bool) {
    let mut had_arguments = false;
    loop {
        let next = text.trim_start();
        // `(*` opens the name of a function that returns a function pointer.
        if next.starts_with(['<', '[', '(']) && !next.starts_with("(*") && !next.starts_with("(anonymous") {
            had_arguments |= next.starts_with('(');
            text = skip_group(next);
        } else if let Some(rest) = QUALIFIERS.iter().find_map(|word| next.strip_prefix(word))
            && (had_arguments || !next.starts_with('&'))
            && !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_')
        {
            text = rest;
        } else {
            return (text, had_arguments);
        }
    }
}

/// Skips from an opening bracket past its partner. Within other brackets, `<` and `>` may be
/// comparisons, so they are not counted there.
fn skip_group(text: &str) -> &str {
    let (mut angles, mut others) = (0_usize, 0_usize);
    let (mut rest, mut in_word) = (text, false);
    while let Some(next) = rest.chars().next() {
        if !in_word && let Some((_, after)) = operator(rest) {
            rest = after;
            continue;
        }
        in_word = next.is_alphanumeric() || next == '_';
        let length = if rest.starts_with("->") { 2 } else { next.len_utf8() };
        rest = &rest[length..];
        match next {
            '(' | '[' | '{' => others += 1,
            ')' | ']' | '}' => others = others.saturating_sub(1),
            '<' if others == 0 => angles += 1,
            '>' if others == 0 => angles = angles.saturating_sub(1),
            _ => {}
        }
        if angles + others == 0 {
            break;
        }
    }
    rest
}
