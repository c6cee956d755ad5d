//! The manual is true of the product. A page joins the first test by having a `console` block.

mod page;
mod shell;

use crate::harness::Sandbox;
pub use page::Page;
use shell::Shell;
use std::collections::{BTreeMap, BTreeSet};
use syclscope_proto::names::Named;
use syclscope_proto::v1::FindingKind;
use syclscope_tests::{Application, Runtime, cargo, output_of};

/// Narrows the first test to the pages whose paths contain it.
const PAGE_VARIABLE: &str = "SYCLSCOPE_TEST_PAGE";

#[test]
fn commands_print_what_the_pages_show() {
    let wanted = std::env::var(PAGE_VARIABLE).unwrap_or_default();
    let mut pages = Page::all();
    pages.retain(|page| page.path.contains(&wanted) && !page.steps().is_empty());
    assert!(!pages.is_empty());
    let mut faults = Vec::new();
    for page in pages {
        let (steps, sandbox) = (page.steps(), Sandbox::new());
        let application = (page.path == "docs/python.md").then_some(Application::JAX);
        let Some(mut shell) = Shell::start(&sandbox, application) else { continue };
        println!("# {}", page.path);
        for (index, step) in steps.iter().enumerate() {
            let (status, output) = shell.run(&step.command);
            print!("$ {}\n{output}", step.command);
            if let Some(line) = step.first_line_missing_from(&output) {
                faults.push(format!("{}: `{}` did not print {line:?}", page.path, step.command));
            }
            if status != 0 && steps.get(index + 1).is_none_or(|next| next.command != "echo $?") {
                faults.push(format!("{}: `{}` ended with {status}", page.path, step.command));
                break;
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_demo_finds_the_leak_that_the_readme_shows() {
    let (Some(_), readme, sandbox) = (Runtime::v2026(), Page::read("README.md"), Sandbox::new()) else { return };
    let mut demo = cargo();
    demo.args(readme.command("cargo xtask demo").split(' ').skip(1));
    let output =
        demo.envs(["XDG_STATE_HOME", "XDG_RUNTIME_DIR"].map(|name| (name, sandbox.path("")))).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    let run = readme.steps().into_iter().find(|step| step.command == "syclscope run -- ./leaky").unwrap();
    assert_eq!((output.status.code(), run.first_line_missing_from(&said)), (Some(0), None), "{said}");
}

/// The long flags of each command by its `--help`, such as those of `fleet jobs`.
fn commands() -> BTreeMap<String, BTreeSet<String>> {
    let (sandbox, mut found, mut left) = (Sandbox::new(), BTreeMap::new(), vec![String::new()]);
    while let Some(command) = left.pop() {
        let help = output_of(sandbox.syclscope(&[]).args(command.split_whitespace()).arg("--help"));
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
        let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        let names = names.filter(|name| !["", "help"].contains(name));
        left.extend(names.map(|name| format!("{command} {name}").trim().to_owned()));
        let options = help.lines().filter(|line| line.trim_start().starts_with('-'));
        found.insert(command, options.filter_map(|line| flags_in(line).next()).collect());
    }
    found
}

fn flags_in(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-');
    words
        .filter(|word| word.strip_prefix("--").is_some_and(|name| name.starts_with(char::is_alphabetic)))
        .map(Into::into)
}

#[test]
fn the_reference_has_each_command_with_just_its_flags() {
    let (reference, commands) = (Page::read("docs/commands.md"), commands());
    let table = reference.text.lines().skip_while(|line| !line.starts_with("| Command |")).skip(2);
    let mut documented = BTreeMap::new();
    for row in table.take_while(|line| line.starts_with('|')) {
        let cells: Vec<_> = row.split('|').skip(1).collect();
        let words = cells[0].trim_matches([' ', '`']).split(' ');
        let name: Vec<_> = words.take_while(|word| word.starts_with(char::is_lowercase)).collect();
        documented.insert(name.join(" "), BTreeSet::from_iter(flags_in(cells[2])));
    }
    // A command's row leaves out what its parent's has.
    let own_flags = commands.iter().filter(|(name, _)| !name.is_empty()).map(|(name, flags)| {
        let parent = name.rsplit_once(' ').map_or("", |(parent, _)| parent);
        (name.clone(), flags - &commands[parent])
    });
    assert_eq!(documented, BTreeMap::from_iter(own_flags));
}

/// Also where a page shows what cannot be run here, such as `srun`.
#[test]
fn every_command_that_a_page_names_has_those_flags() {
    let (commands, mut checked) = (commands(), 0);
    for page in Page::all() {
        for code in page.code() {
            for line in code.split("syclscope ").skip(1) {
                let words = line.split_whitespace().take_while(|word| !["--", "|", "||", "&&", "#"].contains(word));
                let line = words.collect::<Vec<_>>().join(" ") + " ";
                let named = commands.iter().rfind(|(name, _)| line.starts_with(&format!("{name} ")));
                let Some((_, flags)) = named else { continue };
                for flag in flags_in(&line) {
                    assert!(flags.contains(&flag), "{}: there is no {flag} in `{code}`", page.path);
                    checked += 1;
                }
            }
        }
    }
    assert!(checked > 0);
}

#[test]
fn every_link_leads_somewhere_and_the_readme_to_every_page() {
    let (pages, mut faults) = (Page::all(), Vec::new());
    for page in &pages {
        for (file, anchor) in page.links() {
            let target = pages.iter().find(|other| other.is_at(&file));
            if !file.exists() || !anchor.is_empty() && !target.is_some_and(|target| target.has_anchor(anchor)) {
                faults.push(format!("{}: there is no {}#{anchor}", page.path, file.display()));
            }
        }
    }
    let readme = Page::read("README.md");
    for page in pages.iter().filter(|page| page.path != readme.path) {
        if !readme.links().any(|(file, _)| page.is_at(&file)) {
            faults.push(format!("README.md has no link to {}", page.path));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_reference_has_each_kind_of_finding() {
    let reference = Page::read("docs/findings.md");
    let table = reference.text.lines().skip_while(|line| !line.starts_with("| Kind |")).skip(2);
    let documented: Vec<_> = table.map_while(|row| row.split('`').nth(1)).collect();
    let mut kinds = Vec::from_iter(FindingKind::all());
    kinds.sort_by_key(|&kind| syclscope_wording::findings::kind(kind).rank);
    assert_eq!(documented, Vec::from_iter(kinds.iter().map(|kind| kind.name())));
}
