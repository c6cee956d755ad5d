//! Unpacks Debian's packages. With lists and a cache of its own, apt needs no root and leaves the machine as it is.

use crate::run;
use anyhow::{Context, Result};
use std::fs;
use std::path::Path;
use std::process::Command;
use syclscope_tests::{Component, Source};

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

pub fn unpack(component: Component) -> Result<()> {
    let temporary = tempfile::tempdir()?;
    let (scratch, prefix) = (temporary.path(), component.prefix());
    fs::create_dir(scratch.join("partial"))?;
    fs::create_dir_all(scratch.join("lists/partial"))?;
    let directory = scratch.display();
    // The hooks that are cleared would write to the machine's caches.
    let mut settings = format!(
        r#"APT::Sandbox::User "root"; Debug::NoLocking "true";
           Dir::State::Lists "{directory}/lists";
           Dir::Cache "{directory}"; Dir::Cache::archives "{directory}";
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"#
    );
    fs::write(scratch.join("apt.conf"), &settings)?;
    // Some source that we do not need may be out of reach.
    apt(scratch, "update").output().context("there is no apt-get")?;

    if component.source == Source::DebianUnstable {
        let source = format!("deb [arch=amd64 signed-by={KEYRING}] {} unstable main\n", debian_mirror(scratch)?);
        fs::write(scratch.join("unstable.list"), source)?;
        // To apt, nothing is installed, so it fetches every dependency.
        fs::write(scratch.join("status"), "")?;
        settings += &format!(
            r#"Dir::Etc::SourceList "{directory}/unstable.list"; Dir::Etc::SourceParts "/dev/null";
               Dir::Etc::Preferences "/dev/null"; Dir::Etc::PreferencesParts "/dev/null"; APT::Default-Release "";
               Dir::State::status "{directory}/status";"#
        );
        fs::write(scratch.join("apt.conf"), settings)?;
        run(apt(scratch, "update").arg("--error-on=any"))?;
        // Libraries of two dates must not mix.
        let _ = fs::remove_dir_all(&prefix);
    }

    if component.source == Source::Debian {
        run(apt(scratch, "download").args(component.packages))?;
    } else {
        let flags = ["--download-only", "--reinstall", "--no-install-recommends"];
        run(apt(scratch, "install").args(flags).args(component.packages))?;
    }
    fs::create_dir_all(&prefix)?;
    for file in fs::read_dir(scratch)? {
        let package = file?.path();
        if package.extension().is_some_and(|extension| extension == "deb") {
            run(Command::new("dpkg-deb").arg("--extract").arg(package).arg(&prefix))?;
        }
    }
    Ok(())
}

fn apt(scratch: &Path, verb: &str) -> Command {
    let mut apt = Command::new("apt-get");
    apt.args(["-qq", "--config-file", "apt.conf", verb]).current_dir(scratch);
    apt
}

/// Where this machine gets Debian from. The security archive has another label.
fn debian_mirror(scratch: &Path) -> Result<String> {
    let listed = apt(scratch, "indextargets").args(["--format", "$(REPO_URI)", "Label: Debian"]).output()?.stdout;
    let mirror = String::from_utf8(listed)?.lines().next().map(str::to_owned);
    mirror.context("none of apt's sources is a mirror of Debian that answers")
}
