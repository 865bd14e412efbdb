//! The names that raygate reads and writes, and the ones it derives.

use serde::Serialize;

pub const MANAGER: &str = "raygate";
pub const TLS_SECRET: &str = "raygate-tls";
pub const PLACEHOLDER_NAMESPACE: &str = "raygate-placeholders";
/// The chart's default.
pub const PAUSE_IMAGE: &str = "registry.k8s.io/pause:3.10";
/// On a placeholder that may go to one node only: its name.
pub const PINNED_TO: &str = "raygate.dev/node";
/// The chart's PriorityClass for placeholders. It never preempts.
pub const PLACEHOLDER_PRIORITY: &str = "raygate-placeholder";

pub const GATE: &str = "raygate.dev/capacity";

pub const CLASS: &str = "raygate.dev/class";
pub const POLICY: &str = "raygate.dev/policy";
pub const PARAMETER_PREFIX: &str = "parameters.raygate.dev/";

pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const CLUSTER: &str = "raygate.dev/cluster";

/// On a pod, from the webhook: the digest of the group template that the pod was made from.
pub const TEMPLATE: &str = "raygate.dev/template";
/// On a pod: the round that released it.
pub const ROUND: &str = "raygate.dev/round";
/// On a request: the UID of the claim that made it.
pub const CLAIM: &str = "raygate.dev/claim";
/// On a request: the digest of what it asks for, by which a rebuilt claim recognises it.
pub const FINGERPRINT: &str = "raygate.dev/fingerprint";
/// On a growth request: its worker group.
pub const GROUP: &str = "raygate.dev/group";
/// A label on a placeholder: the name of its request. It also has `ROUND` as a label.
pub const PLACEHOLDER: &str = "raygate.dev/placeholder";
/// A label on a placeholder: the id of the shape that it stands for.
pub const SHAPE: &str = "raygate.dev/shape";
/// The prefix of a label on a placeholder, for each host port that its pod needs.
pub const PORT_PREFIX: &str = "ports.raygate.dev/";
/// On a placeholder: its RayCluster, as NAMESPACE/NAME.
pub const HOLDS_FOR: &str = "raygate.dev/holds-for";
/// On a placeholder: the accelerators that it claims, as JSON.
pub const DEVICES: &str = "raygate.dev/devices";
/// On a RayCluster that raygate suspended. The value is the cluster's UID, so a copied manifest is not ours.
pub const SUSPENDED: &str = "raygate.dev/suspended";

/// On a RayCluster: when its turn for quota came. KubeRay tries its pods again on any change of an annotation.
pub const QUOTA_TURN: &str = "raygate.dev/quota-turn";
/// On a claim: each new value is an order to retry, or to release without a grant.
pub const RETRY: &str = "raygate.dev/retry";
pub const RELEASE: &str = "raygate.dev/release";
/// A label on what `raygate doctor` makes.
pub const PROBE: &str = "raygate.dev/probe";

pub const CONSUME: &str = "autoscaling.x-k8s.io/consume-provisioning-request";
pub const CONSUME_CLASS: &str = "autoscaling.x-k8s.io/provisioning-class-name";
pub const LEGACY_CONSUME: &str = "cluster-autoscaler.kubernetes.io/consume-provisioning-request";

pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
pub const NODE_POOL: &str = "karpenter.sh/nodepool";

pub const RAY_CLUSTER: &str = "ray.io/cluster";
pub const RAY_GROUP: &str = "ray.io/group";
/// Shared by the hosts of a multi-host replica. KubeRay draws it at random.
pub const REPLICA_NAME: &str = "ray.io/worker-group-replica-name";
pub const REPLICA_INDEX: &str = "ray.io/worker-group-replica-index";
pub const RAY_NODE_TYPE: &str = "ray.io/node-type";

/// GKE copies a request's name into labels, so every derived name fits one.
const MAX_LABEL: usize = 63;

/// Ten hex digits that stand for `value`. Claims and pods store these, so the recipe must not change.
pub fn digest(value: &impl Serialize) -> String {
    format!("{:010x}", digest_number(value))
}

pub fn digest_number(value: &impl Serialize) -> u64 {
    let json = serde_json::to_vec(value).unwrap_or_default();
    let hash = ring::digest::digest(&ring::digest::SHA256, &json);
    let first_bytes = hash.as_ref().iter().take(5);
    first_bytes.fold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// The first field of a UID: random, and short enough to repeat.
pub fn short_uid(uid: &str) -> &str {
    uid.get(..8).unwrap_or(uid)
}

/// `CLUSTER-SUFFIX`, with the cluster's name cut to fit. Every suffix holds the claim's UID, which keeps
/// clusters with a common prefix apart.
pub fn child(cluster: &str, suffix: &str) -> String {
    let room = MAX_LABEL.saturating_sub(suffix.len() + 1);
    let prefix = &cluster[..cluster.floor_char_boundary(room)];
    format!("{}-{suffix}", prefix.trim_end_matches(['-', '.']))
}

pub fn is_dns_name(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label
                .bytes()
                .all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-')
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

/// A cluster's name as a label value.
pub fn label_value(cluster: &str) -> String {
    if cluster.len() <= MAX_LABEL {
        cluster.to_owned()
    } else {
        child(cluster, &digest(&cluster))
    }
}

/// The valid value that `written` is most like. Of equals, the first.
pub fn nearest<'a>(written: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let written = written.to_lowercase();
    let distance = |value: &str| 1.0 - strsim::jaro_winkler(&written, &value.to_lowercase());
    valid
        .into_iter()
        .min_by(|a, b| distance(a).total_cmp(&distance(b)))
}

/// The valid value that `written` is a slip or two away from, unless it is valid itself.
pub fn near_miss<'a>(written: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let slips = |value: &&str| match *value {
        same if same == written => 0,
        other => strsim::osa_distance(&written.to_lowercase(), &other.to_lowercase()).max(1),
    };
    let allowed = if written.len() < 8 { 1 } else { 2 };
    valid
        .into_iter()
        .min_by_key(slips)
        .filter(|value| (1..=allowed).contains(&slips(value)))
}

/// Control characters, and those that turn the direction of text or break its line.
pub fn steers_a_terminal(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Someone else's text, made fit for a message: one line of at most `limit` bytes and no control characters.
pub fn clip(text: &str, limit: usize) -> String {
    let line = text.trim().replace(steers_a_terminal, " ");
    if line.len() <= limit {
        return line;
    }
    format!(
        "{}...",
        &line[..line.floor_char_boundary(limit.saturating_sub(3))]
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn is_valid(name: &str) -> bool {
        name.len() <= MAX_LABEL && is_dns_name(name)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn derived_names_are_valid_and_distinct(cluster in "[a-z](([.]|-{1,3})?[a-z0-9]){0,120}", n in 0..u32::MAX) {
            let (name, next) = (child(&cluster, &format!("0a1b2c3d-{n}")), child(&cluster, &format!("0a1b2c3d-{}", n + 1)));
            prop_assert!(is_valid(&name), "{name}");
            prop_assert_ne!(name, next);
            prop_assert!(is_valid(&label_value(&cluster)));
            prop_assert_ne!(label_value(&format!("{cluster}a")), label_value(&format!("{cluster}b")));
        }

        #[test]
        fn clipped_text_is_short_and_printable(text in any::<String>(), limit in 3..40usize) {
            let clipped = clip(&format!("{text}\u{1b}[2J\n{text}"), limit);
            prop_assert!(clipped.len() <= limit && !clipped.contains(char::is_control));
        }
    }

    #[test]
    fn the_digest_recipe_is_fixed() {
        // printf '"ray"' | sha256sum
        assert_eq!(digest(&"ray"), "41ad4507ec");
    }
}
