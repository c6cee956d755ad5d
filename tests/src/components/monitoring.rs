use crate::Component;

/// With `promtool`.
pub const PROMETHEUS: Component = Component::debian("prometheus", &["prometheus"]);
/// An OTLP receiver, and Grafana's models of dashboards.
pub const MONITORING: Component = Component::pip("monitoring", &["rotel==0.0.1a15", "grafana-foundation-sdk==0.0.21"]);

pub const ALL: &[Component] = &[PROMETHEUS, MONITORING];
