//! Which resources are accelerators. Kubernetes does not say: a NIC is an extended resource too.

use super::shape::Shape;

const ACCELERATOR_WORDS: [&str; 12] = [
    "gpu",
    "vgpu",
    "tpu",
    "npu",
    "xpu",
    "ipu",
    "mig",
    "fpga",
    "gaudi",
    "neuron",
    "neuroncore",
    "neurondevice",
];

const HELPER_WORDS: [&str; 23] = [
    "ib",
    "mellanox",
    "nic",
    "net",
    "netdev",
    "dranet",
    "mrdma",
    "channel",
    "network",
    "networking",
    "networks",
    "eni",
    "efa",
    "rdma",
    "roce",
    "infiniband",
    "sriov",
    "hca",
    "fuse",
    "tun",
    "kvm",
    "vhost",
    "privateipv4address",
];

pub fn is_extended(resource: &str) -> bool {
    resource.contains('/') && !resource.contains("kubernetes.io/")
}

fn has_word(resource: &str, words: &[&str]) -> bool {
    let mut own = resource.split(|c: char| !c.is_ascii_alphanumeric());
    own.any(|word| words.iter().any(|known| word.eq_ignore_ascii_case(known)))
}

pub fn is_surely_accelerator(resource: &str) -> bool {
    is_extended(resource) && has_word(resource, &ACCELERATOR_WORDS)
}

/// By its name alone: any extended resource but a network or helper device.
pub fn is_accelerator(resource: &str) -> bool {
    is_surely_accelerator(resource) || (is_extended(resource) && !has_word(resource, &HELPER_WORDS))
}

/// What counts as an accelerator in one cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Accelerators {
    not_counted: Vec<String>,
    /// Whether any group of the cluster uses one.
    pub are_used: bool,
}

impl Accelerators {
    /// Takes the extended resources of the head and of the workers. Beside workers with GPUs, an
    /// unknown device on the head is taken for a helper, unless a worker has it too.
    pub fn new(of_head: &[String], of_workers: &[String], ignored: &[String]) -> Self {
        let mut not_counted = ignored.to_vec();
        if of_workers.iter().any(|name| is_surely_accelerator(name)) {
            not_counted.extend(
                of_head
                    .iter()
                    .filter(|name| !is_surely_accelerator(name) && !of_workers.contains(name))
                    .cloned(),
            );
        }
        let mut accelerators = Self {
            not_counted,
            are_used: false,
        };
        accelerators.are_used = of_head
            .iter()
            .chain(of_workers)
            .any(|name| accelerators.counts(name));
        accelerators
    }

    pub fn counts(&self, resource: &str) -> bool {
        is_accelerator(resource) && !self.not_counted.iter().any(|name| name == resource)
    }

    pub fn are_in(&self, shape: &Shape) -> bool {
        shape.resources.0.keys().any(|name| self.counts(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn network_and_helper_devices_are_no_accelerators() {
        for name in [
            "nvidia.com/gpu",
            "nvidia.com/mig-1g.5gb",
            "google.com/tpu",
            "aws.amazon.com/neuron",
            "huawei.com/Ascend910",
        ] {
            assert!(is_accelerator(name), "{name}");
        }
        for name in [
            "cpu",
            "vpc.amazonaws.com/pod-eni",
            "vpc.amazonaws.com/efa",
            "smarter-devices/fuse",
            "rdma/hca_shared_devices_a",
            "networking.gke.io.networks/extra.IP",
        ] {
            assert!(!is_accelerator(name), "{name}");
        }
    }

    #[test]
    fn an_unknown_device_on_the_head_is_a_helper_only_beside_known_accelerators() {
        let (widget, gpu) = (["a.io/widget".to_owned()], ["nvidia.com/gpu".to_owned()]);
        assert!(!Accelerators::new(&widget, &gpu, &[]).counts("a.io/widget"));
        assert!(Accelerators::new(&widget, &widget, &[]).counts("a.io/widget"));
        assert!(
            Accelerators::new(&[], &[gpu[0].clone(), widget[0].clone()], &[]).counts("a.io/widget")
        );
        assert!(
            Accelerators::new(&widget, &[gpu[0].clone(), widget[0].clone()], &[])
                .counts("a.io/widget")
        );
        assert!(!Accelerators::new(&widget, &widget, &widget).are_used);
    }
}
