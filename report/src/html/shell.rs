//! What is around a page's content: its policy, styles, scripts and licences.

use maud::{DOCTYPE, PreEscaped, html};

pub struct Script {
    text: &'static str,
    sha256: &'static str,
}

macro_rules! built {
    ($name:literal) => {
        Script {
            text: include_str!(concat!(env!("OUT_DIR"), "/", $name, ".js")),
            sha256: include_str!(concat!(env!("OUT_DIR"), "/", $name, ".sha256")),
        }
    };
}

pub const ECHARTS: Script = built!("echarts");
pub const REPORT: Script = built!("report");
pub const DIFF: Script = built!("diff");

const STYLES: [&str; 3] = [
    include_str!("../../assets/page.css"),
    include_str!("../../assets/verdict.css"),
    include_str!("../../assets/explorer.css"),
];

/// JSON with every `<` escaped, so that no name in it can close its `script` element.
pub fn embeddable(data: &serde_json::Value) -> String {
    data.to_string().replace('<', "\\u003c")
}

/// `body` is markup, and `data` comes from [`embeddable`].
pub fn page(title: &str, links: &[(&str, &str)], body: &str, data: &str, scripts: &[Script]) -> String {
    let hashes: String = scripts.iter().map(|script| format!(" 'sha256-{}'", script.sha256)).collect();
    let policy = format!(
        "default-src 'none'; script-src{hashes}; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; \
         form-action 'none'"
    );
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width, initial-scale=1";
                // An empty icon keeps the browser from asking a server for one.
                link rel="icon" href="data:,";
                title { (title) " · syclscope" }
                style { @for style in STYLES { (PreEscaped(style)) } }
            }
            body {
                header {
                    b { "syclscope" }
                    span.subject { (title) }
                    nav aria-label="Sections" { @for (id, name) in links { a href={ "#" (id) } { (name) } } }
                    button #theme .scripted { "Theme" }
                }
                main { (PreEscaped(body)) }
                footer {
                    details {
                        summary { "Made by syclscope " (env!("CARGO_PKG_VERSION")) ". Licences" }
                        @if scripts.iter().any(|script| script.sha256 == ECHARTS.sha256) {
                            pre { (include_str!("../../assets/notices.txt")) }
                        }
                        pre { (include_str!("../../../LICENSE")) }
                    }
                }
                script #data type="application/json" { (PreEscaped(data)) }
                @for script in scripts { script { (PreEscaped(script.text)) } }
            }
        }
    };
    page.into_string()
}
