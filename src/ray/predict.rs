//! The pods that KubeRay 1.7 makes from a cluster spec, as far as they decide placement.

use serde_json::{Value, json};

use super::cluster::Cluster;
use crate::model::accelerators::is_extended;
use crate::model::footprint::Footprint;
use crate::model::gang::Gang;
use crate::model::json::{items, some_text};
use crate::model::quantity::Quantity;
use crate::model::resources::Resources;
use crate::model::shape::Shape;
use crate::model::{Count, Strings, parse};
use crate::names::{RAY_NODE_TYPE, label_value};

const METRICS_PORT: u16 = 8080;

/// The pods of the head or of one worker group.
#[derive(Clone, Debug)]
pub struct Predicted {
    /// `None` for the head.
    pub group: Option<String>,
    pub shape_id: String,
    pub shape: Shape,
    pub count: u32,
    pub gang: Option<Gang>,
    /// An annotation or a start parameter that says that they use a GPU.
    pub gpu_hint: Option<String>,
}

/// What is wrong with a spec, starting with the field's path below it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(String);

/// `cluster` is the view of `spec`, and within raygate's limits. `submitter` is for a RayJob in SidecarMode.
pub fn predict(
    cluster: &Cluster,
    spec: &Value,
    submitter: bool,
) -> Result<Vec<Predicted>, Invalid> {
    let mut predicted: Vec<Predicted> = Vec::new();
    for (index, group) in cluster.groups.iter().enumerate() {
        let (path, raw) = match index.checked_sub(1) {
            None => ("headGroupSpec".to_owned(), &spec["headGroupSpec"]),
            Some(index) => (
                format!("workerGroupSpecs[{index}]"),
                &spec["workerGroupSpecs"][index],
            ),
        };
        let at = |problem: String| Invalid(format!("{path}.{problem}"));
        if predicted.iter().any(|earlier| earlier.group == group.name) {
            return Err(at("groupName: another group has this name".into()));
        }
        check(raw).map_err(at)?;
        let labels = labels(&cluster.meta.name, group.name.as_deref(), raw).map_err(at)?;
        let mut pod = raw["template"]["spec"].clone();
        if group.name.is_none() {
            add_to_head(&mut pod, spec, &cluster.meta.name, submitter)?;
        } else {
            push(&mut pod["initContainers"], container("200m", "256Mi"));
        }
        add_to_all(&mut pod, spec)?;
        let footprint =
            Footprint::read(&labels, &pod).map_err(|error| at(format!("template.spec.{error}")))?;
        let shape = footprint.shape(&cluster.selector_keys);
        predicted.push(Predicted {
            group: group.name.clone(),
            shape_id: shape.id(),
            shape,
            count: group.pods.to_count(),
            gang: footprint.gang,
            gpu_hint: gpu_hint(raw),
        });
    }
    Ok(predicted)
}

fn gpu_hint(group: &Value) -> Option<String> {
    let annotations = group["template"]["metadata"]["annotations"].as_object();
    let is_a_share = |key: &&String| key.ends_with("gpu-fraction") || key.ends_with("gpu-memory");
    if let Some(key) = annotations.and_then(|all| all.keys().find(is_a_share)) {
        return Some(format!("the annotation {key}"));
    }
    let count: Quantity = parse(&group["rayStartParams"]["num-gpus"]).ok()?;
    (!count.is_zero()).then(|| format!("the start parameter num-gpus: {count}"))
}

/// KubeRay makes no pods at all for a cluster with such a group.
fn check(group: &Value) -> Result<(), String> {
    let pod = &group["template"]["spec"];
    if !pod["containers"][0].is_object() {
        return Err("template.spec.containers: there must be at least one container".into());
    }
    // Read before anything is added, so that an error has the user's own indexes.
    Footprint::read(&Strings::new(), pod).map_err(|error| format!("template.spec.{error}"))?;
    for list in ["containers", "initContainers"] {
        for (index, container) in items(&pod[list]).enumerate() {
            whole_devices(&container["resources"])
                .map_err(|problem| format!("template.spec.{list}[{index}].resources.{problem}"))?;
        }
    }
    for field in ["minReplicas", "maxReplicas", "numOfHosts"] {
        if group[field].as_i64().is_some_and(i64::is_negative) {
            return Err(format!("{field}: {} is negative", group[field]));
        }
    }
    match (group["minReplicas"].as_i64(), group["maxReplicas"].as_i64()) {
        (Some(min), Some(max)) if min > max => Err(format!(
            "minReplicas: {min} is more than maxReplicas, {max}"
        )),
        _ => Ok(()),
    }
}

/// The API server refuses a pod with a fraction of an extended resource.
fn whole_devices(resources: &Value) -> Result<(), String> {
    for field in ["limits", "requests"] {
        let amounts: Resources = parse(&resources[field]).unwrap_or_default();
        for (name, amount) in amounts.0.iter().filter(|(name, _)| is_extended(name)) {
            if Quantity::ONE.times(amount.whole()) < *amount && amount.whole() < u32::MAX {
                return Err(format!(
                    "{field}.{name}: {} is not a whole number",
                    amount.in_units_of(1)
                ));
            }
        }
    }
    Ok(())
}

fn labels(cluster: &str, group: Option<&str>, raw: &Value) -> Result<Strings, String> {
    let node_type = if group.is_some() { "worker" } else { "head" };
    let owned = |pairs: &[(&str, &str)]| -> Strings {
        pairs
            .iter()
            .map(|(key, value)| ((*key).to_owned(), (*value).to_owned()))
            .collect()
    };
    let mut labels = owned(&[
        ("ray.io/is-ray-node", "yes"),
        (
            "ray.io/identifier",
            &label_value(&format!("{cluster}-{node_type}")),
        ),
        ("app.kubernetes.io/name", "kuberay"),
        ("app.kubernetes.io/created-by", "kuberay-operator"),
    ]);
    for (path, own) in [
        (
            "template.metadata.labels",
            &raw["template"]["metadata"]["labels"],
        ),
        ("labels", &raw["labels"]),
    ] {
        let own: Option<Strings> = parse(own).map_err(|error| format!("{path}.{error}"))?;
        labels.extend(own.into_iter().flatten());
    }
    labels.extend(owned(&[
        ("ray.io/cluster", &label_value(cluster)),
        (RAY_NODE_TYPE, node_type),
        ("ray.io/group", group.unwrap_or("headgroup")),
    ]));
    Ok(labels)
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = Value::Array(vec![item]),
    }
}

fn container(cpu: &str, memory: &str) -> Value {
    json!({"resources": {"requests": {"cpu": cpu, "memory": memory}}})
}

/// The `resources` of a sidecar's options replace the default as a whole, even if they are empty.
fn sidecar(spec: &Value, options: &str, default: Value) -> Result<Value, Invalid> {
    let Some(resources) = spec.pointer(&format!("/{options}/resources")) else {
        return Ok(default);
    };
    let sidecar = json!({"resources": resources});
    match Footprint::read(&Strings::new(), &sidecar) {
        Ok(_) => Ok(sidecar),
        Err(error) => Err(Invalid(format!("{}.{error}", options.replace('/', ".")))),
    }
}

/// The PersistentVolumeClaim that KubeRay makes for a head that needs one.
pub fn gcs_volume(cluster: &str) -> String {
    format!("{cluster}-gcs-pvc")
}

fn add_to_head(
    pod: &mut Value,
    spec: &Value,
    cluster: &str,
    submitter: bool,
) -> Result<(), Invalid> {
    if submitter {
        push(&mut pod["containers"], container("500m", "200Mi"));
    }
    if spec["enableInTreeAutoscaling"] == true {
        push(
            &mut pod["containers"],
            sidecar(spec, "autoscalerOptions", container("500m", "512Mi"))?,
        );
    }
    let tolerance = &spec["gcsFaultToleranceOptions"];
    if tolerance["backend"] == "rocksdb" {
        let claim =
            some_text(&tolerance["storage"]["claimName"]).unwrap_or_else(|| gcs_volume(cluster));
        push(
            &mut pod["volumes"],
            json!({"persistentVolumeClaim": {"claimName": claim}}),
        );
    }
    Ok(())
}

fn add_to_all(pod: &mut Value, spec: &Value) -> Result<(), Invalid> {
    if spec["tlsOptions"]["enabled"] == true {
        let others = items(&pod["initContainers"]).cloned();
        pod["initContainers"] = [container("50m", "64Mi")]
            .into_iter()
            .chain(others)
            .collect();
    }
    if spec["historyServerOptions"]["collectorOptions"].is_object() {
        let collector = sidecar(
            spec,
            "historyServerOptions/collectorOptions",
            container("50m", "64Mi"),
        )?;
        push(&mut pod["containers"], collector);
    }
    let ports = &mut pod["containers"][0]["ports"];
    if !items(ports).any(|port| port["name"] == "metrics") {
        push(ports, json!({"containerPort": METRICS_PORT}));
    }
    if pod["hostNetwork"] == true {
        publish_ports(pod);
    }
    Ok(())
}

/// On the host's network the API server makes every port a host port, so such pods get a node each.
fn publish_ports(pod: &mut Value) {
    for list in ["containers", "initContainers"] {
        let containers = pod
            .get_mut(list)
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten();
        let ports = containers
            .filter_map(|container| container.get_mut("ports")?.as_array_mut())
            .flatten();
        for port in ports.filter_map(Value::as_object_mut) {
            if let Some(number) = port.get("containerPort").cloned() {
                port.insert("hostPort".into(), number);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pods(mut spec: Value, pod: &Value) -> Result<Vec<Predicted>, Invalid> {
        spec["headGroupSpec"] = json!({"template": {"spec": pod}});
        spec["workerGroupSpecs"] =
            json!([{"groupName": "w", "replicas": 2, "template": {"spec": pod}}]);
        let object =
            serde_json::from_value(json!({"metadata": {"name": "c"}, "spec": spec})).unwrap();
        predict(&Cluster::read(&object), &spec, false)
    }

    fn totals(spec: Value, pod: &Value) -> Vec<String> {
        pods(spec, pod)
            .unwrap()
            .iter()
            .map(|group| group.shape.total().to_string())
            .collect()
    }

    fn tiny() -> Value {
        json!({"containers": [container("10m", "1Mi")]})
    }

    #[test]
    fn a_small_worker_is_as_large_as_the_init_container_beside_its_sidecars() {
        let mut pod = tiny();
        pod["initContainers"] =
            json!([{"restartPolicy": "Always", "resources": {"limits": {"cpu": 1}}}]);
        assert_eq!(
            totals(json!({}), &pod),
            ["1010m cpu, 1Mi memory", "1200m cpu, 256Mi memory"]
        );
    }

    #[test]
    fn options_replace_the_autoscalers_resources_even_when_empty() {
        let head = |options| {
            totals(
                json!({"enableInTreeAutoscaling": true, "autoscalerOptions": options}),
                &tiny(),
            )[0]
            .clone()
        };
        assert_eq!(head(json!({})), "510m cpu, 513Mi memory");
        assert_eq!(head(json!({"resources": {}})), "10m cpu, 1Mi memory");
        assert_eq!(
            head(json!({"resources": {"limits": {"cpu": 2}}})),
            "2010m cpu, 1Mi memory"
        );
    }

    #[test]
    fn tls_and_the_history_collector_add_their_containers() {
        assert_eq!(
            totals(json!({"tlsOptions": {"enabled": true}}), &tiny())[0],
            "50m cpu, 64Mi memory"
        );
        assert_eq!(
            totals(
                json!({"historyServerOptions": {"collectorOptions": {}}}),
                &tiny()
            )[0],
            "60m cpu, 65Mi memory"
        );
    }

    #[test]
    fn the_metrics_port_is_a_host_port_on_the_hosts_network() {
        let mut pod = tiny();
        pod["hostNetwork"] = true.into();
        let template = pods(json!({}), &pod).unwrap()[1].shape.template();
        assert_eq!(
            template["spec"]["containers"][0]["ports"],
            json!([{"containerPort": 8080, "hostPort": 8080}])
        );
    }

    #[test]
    fn an_error_in_a_sidecars_options_names_that_field() {
        let spec = json!({"enableInTreeAutoscaling": true, "autoscalerOptions": {"resources": {"limits": {"cpu": "x"}}}});
        let error = pods(spec, &tiny()).unwrap_err().to_string();
        assert!(
            error.starts_with("autoscalerOptions.resources.limits.cpu: "),
            "{error}"
        );
    }
}
