//! What raygate, and tenants, may and may not do.

use raygate_e2e::control_plane::RAYGATE_USER;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

fn as_user(lane: &Lane, user: &str, line: &str) -> Result<String, String> {
    lane.kubectl(
        &["--as", user]
            .into_iter()
            .chain(line.split(' '))
            .collect::<Vec<_>>(),
    )
}

#[test]
fn the_admission_policy_confines_raygate_to_ray_pods_and_two_fields() {
    let lane = Lane::new();
    lane.apply(
        cluster("c", &[cpu("w", 1)])
            .class("unknown.example.com")
            .with("/metadata/annotations/a", "b"),
    );
    let ray_pod = lane.find("it has a pod", || lane.gated("c").pop());
    let spec = json!({"schedulingGates": [{"name": "other"}], "containers": [{"name": "c", "image": "i"}]});
    let labels = json!({"ray.io/node-type": "worker"});
    lane.try_create(PODS, json!({"metadata": {"name": "plain"}, "spec": spec}))
        .unwrap();
    lane.try_create(
        PODS,
        json!({"metadata": {"name": "labelled", "labels": labels}, "spec": spec}),
    )
    .unwrap();

    // Dry runs pass through admission too.
    let raygate = |line: &str| as_user(&lane, RAYGATE_USER, &format!("{line} --dry-run=server"));
    let patch = |kind: Kind, name: &str, patch: Value| {
        let path = format!("{}?dryRun=All", kind.path(&lane.name, name));
        RUNTIME.block_on(async {
            let client = kube::Client::try_from(
                raygate_e2e::control_plane::config(&lane.sandbox.plane.raygate_config).await?,
            )?;
            World::new(client).call("PATCH", &path, &patch).await
        })
    };
    let annotate = json!({"metadata": {"annotations": {"a": "b"}}});
    for name in ["plain", "labelled"] {
        assert_says(
            &patch(PODS, name, annotate.clone()).unwrap_err().to_string(),
            "only the head and worker pods",
        );
        assert_says(
            &raygate(&format!("delete pod {name}")).unwrap_err(),
            "only the head and worker pods",
        );
    }
    patch(PODS, ray_pod.name(), annotate).unwrap();
    let image = json!([{"op": "replace", "path": "/spec/containers/0/image", "value": "other"}]);
    assert_says(
        &patch(PODS, ray_pod.name(), image).unwrap_err().to_string(),
        "may not change a pod's containers",
    );
    for spec in [
        json!({"rayVersion": "1"}),
        json!({"workerGroupSpecs": null}),
        json!({"enableInTreeAutoscaling": true}),
    ] {
        let refusal = patch(CLUSTERS, "c", json!({"spec": spec})).unwrap_err();
        assert_says(
            &refusal.to_string(),
            "only suspend and activeDeadlineSeconds",
        );
    }
    patch(CLUSTERS, "c", json!({"spec": {"suspend": true}})).unwrap();
    lane.may_write_specs.set(true);
}

#[test]
fn raygate_reaches_secrets_and_webhook_configurations_by_name_only() {
    let lane = Lane::new();
    let may = |what: &str| {
        lane.admin(&format!("auth can-i {what} --as {RAYGATE_USER}"))
            .is_ok()
    };
    assert!(may("get secret/raygate-tls") && may("patch mutatingwebhookconfigurations/raygate"));
    for what in [
        "list secrets",
        "create secrets",
        "get secret/other",
        "patch mutatingwebhookconfigurations/other",
        "create pods",
    ] {
        assert!(!may(what), "{what}");
    }
}

#[test]
fn tenants_read_claims_and_cannot_write_them() {
    let lane = Lane::new();
    lane.apply(cluster("c", &[]).class("unknown.example.com"));
    lane.reason("c", GRANTED, "Requested");
    for role in ["view", "admin"] {
        lane.kubectl(&[
            "create",
            "rolebinding",
            role,
            "--clusterrole",
            role,
            "--user",
            role,
        ])
        .unwrap();
        lane.until("the claim can be read", || {
            as_user(&lane, role, "get capacityclaim c").is_ok()
        });
        for write in [
            "delete capacityclaim c",
            "annotate capacityclaim c raygate.dev/release=1",
        ] {
            assert_says(&as_user(&lane, role, write).unwrap_err(), "forbidden");
        }
    }
}

#[test]
fn the_webhook_server_bounds_body_size_and_time() {
    let lane = Lane::new();
    let port = lane.sandbox.replicas.lock()[0].webhook_port;
    let answer = wait(async {
        let mut config = kube::Config::new(format!("https://127.0.0.1:{port}").parse()?);
        config.accept_invalid_certs = true;
        let request =
            axum::http::Request::post("/gate-pod").header("content-type", "application/json");
        Ok(kube::Client::try_from(config)?
            .send(request.body(vec![b' '; (7 << 20) + 1].into())?)
            .await?
            .status())
    });
    assert_eq!(answer, 413);
    wait(async {
        let mut silent = tokio::net::TcpStream::connect(("127.0.0.1", port)).await?;
        silent.write_all(&[0x16]).await?;
        Ok(
            tokio::time::timeout(Duration::from_mins(1), silent.read_to_end(&mut Vec::new()))
                .await
                .map(drop)?,
        )
    });
}
