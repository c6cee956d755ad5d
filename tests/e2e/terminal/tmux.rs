//! A shell in a real terminal, on a tmux server of the test's own.

use crate::harness::{Sandbox, eventually};
use std::process::Command;
use syclscope_tests::components::views::TERMINAL;
use syclscope_tests::{output_of, product};

pub struct Tmux<'a> {
    sandbox: &'a Sandbox,
}

impl<'a> Tmux<'a> {
    /// 80 columns by 24 rows.
    pub fn start(sandbox: &'a Sandbox) -> Option<Self> {
        TERMINAL.available()?;
        let tmux = Self { sandbox };
        let mut start = tmux.command(&["-u", "-f", "/dev/null", "new-session", "-d", "-x", "80", "-y", "24"]);
        start.env("PATH", format!("{}:/usr/bin:/bin", product("").display())).env("HISTFILE", "/dev/null");
        for variable in ["NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "TMUX"] {
            start.env_remove(variable);
        }
        output_of(start.args(["env", "PS1=$ ", "bash", "--norc"]));
        tmux.wait_for("$");
        Some(tmux)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.sandbox.command(TERMINAL.prefix().join("bin/tmux"));
        command.env("LC_ALL", "C.UTF-8").args(["-S", "tmux.sock"]).args(arguments);
        command
    }

    pub fn ask(&self, arguments: &[&str]) -> String {
        output_of(&mut self.command(arguments))
    }

    pub fn press(&self, key: &str) {
        self.ask(&["send-keys", key]);
    }

    pub fn enter(&self, line: &str) {
        self.ask(&["send-keys", "-l", line]);
        self.press("Enter");
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        self.ask(&["resize-window", "-x", &columns.to_string(), "-y", &rows.to_string()]);
        // tmux tells the program a little later.
        let device = self.ask(&["display-message", "-p", "#{pane_tty}"]);
        let size = || output_of(Command::new("stty").args(["-F", device.trim(), "size"]));
        eventually(|| (size() == format!("{rows} {columns}\n")).then_some(()));
    }

    /// The screen, once it passes the check. Each new one is printed, so that a failure shows them.
    #[track_caller]
    pub fn wait_until(&self, check: impl Fn(&str) -> bool) -> String {
        let mut last = String::new();
        eventually(|| {
            let screen = self.ask(&["capture-pane", "-p"]);
            if screen != last {
                println!("{}\n{}", screen.trim_end(), "=".repeat(80));
                last.clone_from(&screen);
            }
            check(&screen).then_some(screen)
        })
    }

    #[track_caller]
    pub fn wait_for(&self, words: &str) -> String {
        self.wait_until(|screen| screen.contains(words))
    }

    /// Whether any text on the screen is red, green, yellow or cyan, in any of the ways to say so.
    pub fn has_colour(&self) -> bool {
        self.ask(&["capture-pane", "-p", "-e"]).split("\x1b[").skip(1).any(|code| {
            code.split_once('m')
                .is_some_and(|(code, _)| code.split(';').any(|part| ["31", "32", "33", "36", "38"].contains(&part)))
        })
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        let _ = self.command(&["kill-server"]).output();
    }
}
