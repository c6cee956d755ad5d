//! Time as a program's source has it. A statement is one run of one line, and a change can be made only between two.

use super::lines::Line;

/// A statement's number, and below it a step within that statement. Steps that overflow begin another statement.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick(u64);

const STEP_BITS: u32 = 24;

impl Tick {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    pub fn statement_start(self) -> Self {
        Self(self.0 >> STEP_BITS << STEP_BITS)
    }

    /// The start of the next statement.
    pub fn statement_end(self) -> Self {
        Self(self.statement_start().0 + (1 << STEP_BITS))
    }
}

#[derive(Default)]
pub struct Clock {
    /// The first tick that has not been taken.
    pub now: Tick,
    line: Line,
    /// By line: how many statements it has had.
    runs: Vec<u64>,
}

impl Clock {
    /// The program allocates or uses memory from this line. Returns the start of the statement.
    #[inline]
    pub fn reach(&mut self, line: Line) -> Tick {
        if line != self.line || line == Line::UNKNOWN {
            (self.now, self.line) = (self.now.statement_end(), line);
            self.runs.resize(self.runs.len().max(line.index() + 1), 0);
            self.runs[line.index()] += 1;
        }
        self.now.statement_start()
    }

    pub fn runs_of(&self, line: Line) -> u64 {
        self.runs.get(line.index()).copied().unwrap_or(0)
    }

    pub fn line(&self) -> Line {
        self.line
    }

    #[inline]
    pub fn take(&mut self) -> Tick {
        let next = self.now.next();
        std::mem::replace(&mut self.now, next)
    }
}
