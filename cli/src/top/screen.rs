//! The terminal, for as long as `top` has it.

use super::state::State;
use super::widgets::STRONG;
use super::{overview, process};
use nix::sys::signal::{Signal, killpg};
use ratatui::crossterm::{cursor, execute, terminal};
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Color, Stylize};
use ratatui::text::Line;
use ratatui::{DefaultTerminal, Frame};
use std::io;
use std::mem::ManuallyDrop;

/// Gives the terminal back when it is dropped. ratatui does so after a panic.
pub struct Screen {
    /// Never dropped, since its `drop` panics once the terminal has hung up.
    terminal: ManuallyDrop<DefaultTerminal>,
    has_colour: bool,
}

fn give_back() {
    let _ = ratatui::try_restore();
    let _ = execute!(io::stdout(), cursor::Show);
}

impl Screen {
    pub fn enter() -> io::Result<Self> {
        let terminal = ManuallyDrop::new(ratatui::try_init().inspect_err(|_| give_back())?);
        Ok(Self { terminal, has_colour: crate::view::wants_colour(&io::stdout()) })
    }

    pub fn draw(&mut self, state: &mut State) -> io::Result<()> {
        self.terminal.draw(|frame| {
            draw(frame, state);
            if !self.has_colour {
                frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
            }
        })?;
        Ok(())
    }

    /// Makes the next drawing repaint the whole screen.
    pub fn clear(&mut self) -> io::Result<()> {
        let size = self.terminal.size()?;
        self.terminal.resize(size.into())
    }

    /// What Ctrl-Z does when the terminal is not raw.
    pub fn suspend(&mut self) -> io::Result<()> {
        give_back();
        killpg(nix::unistd::getpgrp(), Signal::SIGTSTP)?;
        terminal::enable_raw_mode()?;
        execute!(io::stdout(), terminal::EnterAlternateScreen)?;
        self.clear()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}

fn draw(frame: &mut Frame, state: &mut State) {
    let trouble = state.snapshot.trouble.clone();
    let [heading, warning, page, keys] = frame.area().layout(&Layout::vertical([
        Constraint::Length(1),
        Constraint::Length(trouble.is_some().into()),
        Constraint::Fill(1),
        Constraint::Length((frame.area().height >= 6).into()),
    ]));
    let (title, help) = match &mut state.opened {
        Some(opened) => {
            process::draw(frame, page, opened);
            (process::title(opened), "q quit  Esc back  ↑↓ choose  Enter stacks  Tab now/peak")
        }
        None => {
            overview::draw(frame, page, state);
            (overview::title(state), "q quit  Enter open  ↑↓ choose  s sort")
        }
    };
    frame.render_widget(Line::styled(title, STRONG), heading);
    frame.render_widget(Line::from(trouble.unwrap_or_default()).yellow(), warning);
    frame.render_widget(Line::from(help).dim(), keys);
}
