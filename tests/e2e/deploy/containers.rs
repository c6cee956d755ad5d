//! The chart, the Containerfile and the Compose file. No test has a container engine or a cluster.

use super::collector::{self, endpoint, moved_into, unit_setting};
use super::{deployed, recording_variables, text_of};
use crate::assert_has;
use crate::harness::{ABSENT, Daemon, Sandbox, json_lines, json_of};
use crate::monitoring::prometheus::Prometheus;
use serde_json::{Value, json};
use std::fs;
use std::path::Path;
use std::process::Command;
use syclscope_tests::components::ship::{DEPLOY_CHECKERS, KUBERNETES_VALIDATE};
use syclscope_tests::{http_get, output_of};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const IMAGE: &str = "--set=image.repository=example.invalid/syclscope";
const WITH_OPERATOR: &str =
    "--api-versions=monitoring.coreos.com/v1/PodMonitor,monitoring.coreos.com/v1/PrometheusRule";

fn helm(sandbox: &Sandbox, verb: &[&str]) -> Option<Command> {
    let mut helm = sandbox.command(DEPLOY_CHECKERS.available()?.join("bin/helm"));
    helm.env("HOME", sandbox.path("")).args(verb).arg(deployed("helm/syclscope"));
    Some(helm)
}

/// The documents of a YAML text, read by the validator's own Python.
fn documents(sandbox: &Sandbox, yaml: &str) -> Option<Vec<Value>> {
    fs::write(sandbox.path("objects.yaml"), yaml).unwrap();
    let convert = "import json, yaml; print(json.dumps(list(yaml.safe_load_all(open('objects.yaml')))))";
    let json = output_of(sandbox.command(KUBERNETES_VALIDATE.available()?.join("bin/python")).args(["-c", convert]));
    Some(serde_json::from_str(&json).unwrap())
}

/// The same, once they have passed Kubernetes' schemas. There are none for the Prometheus Operator's kinds.
fn valid_objects(sandbox: &Sandbox, yaml: &str) -> Option<Vec<Value>> {
    let objects = documents(sandbox, yaml)?;
    let built_in = objects.iter().filter(|object| object["apiVersion"] != "monitoring.coreos.com/v1");
    fs::write(sandbox.path("built-in.yaml"), String::from_iter(built_in.map(|object| format!("---\n{object}\n"))))
        .unwrap();
    let validate = KUBERNETES_VALIDATE.prefix().join("bin/kubernetes-validate");
    output_of(sandbox.command(validate).args(["--strict", "built-in.yaml"]));
    Some(objects)
}

fn rendered(sandbox: &Sandbox, settings: &[&str]) -> Option<Vec<Value>> {
    valid_objects(sandbox, &output_of(helm(sandbox, &["template", "syclscope"])?.arg(IMAGE).args(settings)))
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap()
}

fn strings(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|item| item.as_str().unwrap()).collect()
}

/// Runs the image's entry point with these arguments, and asks it on the socket that workloads mount.
fn assert_serves(sandbox: &Sandbox, arguments: &Value) {
    let _collector = collector::start(sandbox, &format!("/usr/local/bin/syclscope {}", strings(arguments).join(" ")));
    let listed = output_of(sandbox.syclscope(&["show", "--json"]).env("SYCLSCOPE_ENDPOINT", endpoint(sandbox)));
    assert_has!(json_lines(&listed), [{"processes": []}]);
}

/// Lays out the ConfigMap and the Secret as their volumes would, and returns the collector's arguments.
fn mount_volumes<'a>(sandbox: &Sandbox, objects: &'a [Value]) -> &'a Value {
    let collector = &of_kind(objects, "DaemonSet")["spec"]["template"]["spec"]["containers"][0];
    for (volume, kind, decode) in [("config", "ConfigMap", "cat"), ("metrics", "Secret", "base64 -d")] {
        let mount = collector["volumeMounts"].as_array().unwrap().iter().find(|mount| mount["name"] == volume).unwrap();
        let directory = moved_into(sandbox, mount["mountPath"].as_str().unwrap());
        fs::create_dir_all(&directory).unwrap();
        for (name, text) in of_kind(objects, kind)["data"].as_object().unwrap() {
            let script = format!(r#"printf %s "$0" | {decode} >"$1""#);
            output_of(
                sandbox
                    .command("sh")
                    .args(["-c", &script, text.as_str().unwrap()])
                    .arg(Path::new(&directory).join(name)),
            );
        }
    }
    &collector["args"]
}

fn assert_chart_serves(sandbox: &Sandbox, objects: &[Value]) {
    assert_serves(sandbox, mount_volumes(sandbox, objects));
}

fn start_for_prometheus<'a>(sandbox: &'a Sandbox, arguments: &Value) -> Daemon<'a> {
    let arguments = strings(arguments).into_iter().map(|argument| moved_into(sandbox, argument));
    Daemon::spawn(sandbox, sandbox.syclscope(&[]).args(arguments))
}

fn assert_are_the_units(capabilities: &Value) {
    let [mut ours, mut units] = [strings(capabilities).join(" "), unit_setting("CapabilityBoundingSet").unwrap()]
        .map(|list| Vec::from_iter(list.split(' ').map(|name| name.trim_start_matches("CAP_").to_owned())));
    ours.sort();
    units.sort();
    assert_eq!(ours, units);
}

#[test]
fn the_chart_is_valid_and_its_parts_agree() {
    let sandbox = Sandbox::new();
    let Some(objects) = rendered(&sandbox, &[WITH_OPERATOR]) else { return };
    output_of(helm(&sandbox, &["lint", "--strict", IMAGE]).unwrap().arg("--quiet"));
    let pod = &of_kind(&objects, "DaemonSet")["spec"]["template"];
    let collector = &pod["spec"]["containers"][0];
    assert_has!(pod["spec"], {"hostPID": true, "hostNetwork": true, "tolerations": [{"operator": "Exists", "key": ABSENT}]});
    assert_has!(collector["env"], [{"name": "SYCLSCOPE_NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}]);
    assert_eq!(collector["image"], format!("example.invalid/syclscope:{VERSION}"));
    assert_chart_serves(&sandbox, &objects);
    assert_are_the_units(&collector["securityContext"]["capabilities"]["add"]);

    let (monitor, labels) = (&of_kind(&objects, "PodMonitor")["spec"], &pod["metadata"]["labels"]);
    assert_eq!(monitor["selector"]["matchLabels"], *labels);
    assert_eq!(labels[monitor["jobLabel"].as_str().unwrap()], "syclscope");
    assert_eq!(monitor["podMetricsEndpoints"][0]["port"], collector["ports"][0]["name"]);
    let rules = documents(&sandbox, &text_of("prometheus/syclscope.rules.yml")).unwrap();
    assert_eq!(of_kind(&objects, "PrometheusRule")["spec"], rules[0]);
}

#[test]
fn without_the_operator_the_chart_has_none_of_its_kinds() {
    let Some(objects) = rendered(&Sandbox::new(), &[]) else { return };
    assert_has!(Value::from(objects), [{"kind": "Secret"}, {"kind": "ConfigMap"}, {"kind": "DaemonSet"}]);
}

#[test]
fn prometheus_sees_every_process_with_the_pod_monitors_token_and_certificate() {
    let sandbox = Sandbox::new();
    let Some(objects) = rendered(&sandbox, &[WITH_OPERATOR]) else { return };
    let daemon = start_for_prometheus(&sandbox, mount_volumes(&sandbox, &objects));
    let monitor = &of_kind(&objects, "PodMonitor")["spec"]["podMetricsEndpoints"][0];
    let file = |reference: &Value| {
        assert_eq!(reference["name"], of_kind(&objects, "Secret")["metadata"]["name"]);
        sandbox.path("metrics").join(reference["key"].as_str().unwrap())
    };
    // What the Operator makes of a PodMonitor.
    let config = json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [{
        "job_name": "syclscope", "static_configs": [{"targets": [daemon.metrics]}], "scheme": monitor["scheme"],
        "authorization": {"credentials_file": file(&monitor["authorization"]["credentials"])},
        "tls_config": {"ca_file": file(&monitor["tlsConfig"]["ca"]["secret"]), "server_name": monitor["tlsConfig"]["serverName"]},
    }]});
    fs::write(sandbox.path("prometheus.yml"), config.to_string()).unwrap();
    let Some(prometheus) = Prometheus::start_as_stranger(&sandbox, &[]) else { return };
    assert_eq!(prometheus.first_value("syclscope_scrape_restricted"), "0");
    assert!(http_get(&daemon.metrics, "/metrics").contains("syclscope_collector_info"), "the probe has no TLS");
}

#[test]
fn the_chart_takes_its_settings() {
    let (sandbox, config) = (Sandbox::new(), "readers_group = \"4000\"\n[retention]\nmax_age = \"14d\"\n");
    fs::write(sandbox.path("collector.toml"), config).unwrap();
    let settings = [
        "--set-file=config=collector.toml",
        "--set=hostNetwork=false,metricsPort=9000,secretName=tokens,podMonitor.enabled=false,rules.enabled=true,rules.labels.release=ours",
        "--set=env[0].name=OTEL_SERVICE_NAME,env[0].value=gpus,tolerations[0].key=gpu,metricsSecretName=ours",
        "--api-versions=monitoring.coreos.com/v1/PodMonitor",
    ];
    let Some(objects) = rendered(&sandbox, &settings) else { return };
    assert!(objects.iter().all(|object| object["kind"] != "PodMonitor" && object["kind"] != "Secret"));
    assert_eq!(of_kind(&objects, "ConfigMap")["data"]["collector.toml"], config);
    assert_eq!(of_kind(&objects, "PrometheusRule")["metadata"]["labels"]["release"], "ours");
    assert_has!(of_kind(&objects, "DaemonSet")["spec"]["template"]["spec"], {
        "hostNetwork": ABSENT,
        "tolerations": [{"key": "gpu"}],
        "containers": [{"env": [{}, {"value": "gpus"}], "ports": [{"containerPort": 9000}]}],
        "volumes": [{}, {}, {}, {}, {"secret": {"secretName": "ours"}}, {"secret": {"secretName": "tokens"}}],
    });

    let objects = rendered(&sandbox, &settings[..1]).unwrap();
    assert_chart_serves(&sandbox, &objects);

    let without_image = helm(&sandbox, &["template", "syclscope"]).unwrap().output().unwrap();
    assert!(String::from_utf8_lossy(&without_image.stderr).contains("set image.repository"));
}

#[test]
fn the_example_workload_has_what_env_prints_and_the_chart_provides() {
    let sandbox = Sandbox::new();
    let Some(chart) = rendered(&sandbox, &[]) else { return };
    let workload = &valid_objects(&sandbox, &text_of("helm/workload.yaml")).unwrap()[0]["spec"]["template"]["spec"];
    let variables = workload["containers"][0]["env"].as_array().unwrap().iter();
    let variables = variables.filter_map(|it| Some(format!("{}={}", it["name"].as_str()?, it["value"].as_str()?)));
    let mut variables = Vec::from_iter(variables);
    let mut expected =
        recording_variables(&sandbox, "unix:/run/syclscope/collector.sock", "/opt/syclscope/lib/libsyclscope.so");
    variables.sort();
    expected.sort();
    assert_eq!(variables, expected);

    assert_has!(workload["containers"][0]["volumeMounts"], [
        {"readOnly": true}, {"readOnly": true}, {"mountPath": "/run/syclscope/collector.sock.spool", "subPathExpr": "$(POD_UID)"},
    ]);
    let uid = json!({"name": "POD_UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}});
    assert!(workload["containers"][0]["env"].as_array().unwrap().contains(&uid));

    let host_paths = |pod: &Value| -> Vec<String> {
        let volumes = pod["volumes"].as_array().unwrap().iter();
        volumes.filter_map(|volume| volume["hostPath"]["path"].as_str().map(String::from)).collect()
    };
    let provided = host_paths(&of_kind(&chart, "DaemonSet")["spec"]["template"]["spec"]);
    assert!(host_paths(workload).iter().all(|path| provided.iter().any(|parent| Path::new(path).starts_with(parent))));
}

#[test]
fn compose_accepts_its_file_and_all_that_it_names_is_there() {
    let (Some(prefix), sandbox) = (DEPLOY_CHECKERS.available(), Sandbox::new()) else { return };
    let mut compose = sandbox.command(prefix.join("bin/docker-compose"));
    compose.arg("--file").arg(deployed("container/compose.yaml")).args(["config", "--format=json"]);
    assert!(!compose.env_remove("GRAFANA_PASSWORD").output().unwrap().status.success());
    let services = json_of(compose.env("GRAFANA_PASSWORD", "secret"))["services"].take();
    for service in ["settings", "prometheus", "grafana"].map(|name| &services[name]) {
        for volume in service["volumes"].as_array().unwrap().iter().filter(|volume| volume["type"] == "bind") {
            assert!(Path::new(volume["source"].as_str().unwrap()).exists(), "{volume}");
        }
    }

    assert_has!(services["grafana"], {"environment": {"GF_SERVER_HTTP_ADDR": "127.0.0.1"}});
    assert!(strings(&services["prometheus"]["command"]).contains(&"--web.listen-address=127.0.0.1:9090"));

    let collector = &services["collector"];
    assert!(strings(&collector["command"]).contains(&"--metrics=127.0.0.1:9469"));
    let make = strings(&services["settings"]["command"]).join(" ").replace("/deploy/", deployed("").to_str().unwrap());
    let make = make.replace("/etc/syclscope", ".");
    output_of(
        sandbox
            .command("sh")
            .args(["-c", &make])
            .env("PASSWORD", services["settings"]["environment"]["PASSWORD"].as_str().unwrap()),
    );
    let daemon = start_for_prometheus(&sandbox, &collector["command"]);
    let config = fs::read_to_string(sandbox.path("prometheus.yml")).unwrap();
    fs::write(sandbox.path("prometheus.yml"), config.replace("127.0.0.1:9469", &daemon.metrics).replace("15s", "1s"))
        .unwrap();
    assert!(strings(&services["prometheus"]["command"]).contains(&"--web.config.file=/etc/syclscope/web.yml"));
    if let Some(mut prometheus) = Prometheus::start_as_stranger(&sandbox, &["--web.config.file=web.yml"]) {
        assert_eq!(http_get(&prometheus.address, "/api/v1/targets").trim(), "Unauthorized");
        // admin:secret
        prometheus.headers = "Authorization: Basic YWRtaW46c2VjcmV0\r\n";
        assert_eq!(prometheus.first_value("syclscope_scrape_restricted"), "0");
    }
    assert_are_the_units(&collector["cap_add"]);
    assert_eq!(collector["image"], format!("syclscope:{VERSION}"));
    let [context, file] = ["context", "dockerfile"].map(|key| collector["build"][key].as_str().unwrap());
    let recipe = fs::read_to_string(Path::new(context).join(file)).unwrap();
    assert!(recipe.contains(&format!("ADD target/dist/syclscope-{VERSION}-x86_64-linux.tar.gz ")));
    let command = recipe.lines().find_map(|line| line.strip_prefix("CMD ")).unwrap();
    assert_serves(&Sandbox::new(), &json_lines(command)[0]);
}
