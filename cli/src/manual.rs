//! `syclscope completions` and `syclscope man`.

use anyhow::Result;
use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;
use std::io::{self, Write};

/// Print a shell's completions
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  source <(syclscope completions bash)
  syclscope completions fish > ~/.config/fish/completions/syclscope.fish")]
pub struct CompletionsArgs {
    /// The shell that is to read them
    #[arg(ignore_case = true)]
    shell: Shell,
}

/// Print the man page
#[derive(clap::Args)]
#[command(after_help = "Example:\n  syclscope man | man -l -")]
pub struct ManArgs {}

pub fn completions(args: CompletionsArgs, mut command: Command) -> Result<()> {
    // Not straight to the output, since the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "syclscope", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// All commands are on one page, so that there is only one file to install.
pub fn man(command: Command) -> Result<()> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let (man, mut page) = (Man::new(command.clone()), Vec::new());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    add_sections(&command, ".SH", &mut page)?;
    add_commands(&command, &mut page)?;
    Ok(io::stdout().write_all(&page)?)
}

fn add_commands(parent: &Command, page: &mut Vec<u8>) -> Result<()> {
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
        writeln!(page, ".SH \"{}\"", command.get_bin_name().unwrap_or_default().to_uppercase())?;
        add_sections(command, ".SS", page)?;
        add_commands(command, page)?;
    }
    Ok(())
}

fn add_sections(command: &Command, heading: &str, page: &mut Vec<u8>) -> Result<()> {
    let (man, mut sections) = (Man::new(command.clone()), Vec::new());
    man.render_synopsis_section(&mut sections)?;
    man.render_description_section(&mut sections)?;
    man.render_options_section(&mut sections)?;
    if command.get_after_help().is_some() {
        man.render_extra_section(&mut sections)?;
    }
    let sections = String::from_utf8(sections)?.replace("\n.SH EXTRA", "\n.SH USE");
    Ok(page.write_all(sections.replace("\n.SH", &format!("\n{heading}")).as_bytes())?)
}
