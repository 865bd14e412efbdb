//! The objects that a command works on: listed once, and followed if it watches.

use std::collections::{BTreeMap, BTreeSet};
use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::StreamExt;
use futures::stream::{BoxStream, SelectAll};
use kube::Client;
use kube::api::DynamicObject;
use kube::runtime::watcher::{self, Event};
use tokio::time::{Instant, timeout_at};

use super::output::{self, Format};
use super::target::Target;
use crate::claim::Snapshot;
use crate::model::kind::Kind;
use crate::model::meta::Key;
use crate::model::time::Moment;
use crate::shell::clock::now;
use crate::shell::k8s::{Cache, live};

/// A burst of changes becomes one frame.
const FRAME: Duration = Duration::from_millis(200);
const CLOCK_TICK: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\u{1b}[H\u{1b}[2J";

/// The controller's own cache, of the kinds that a command needs.
#[derive(Default)]
pub struct Scene {
    pub cache: Cache,
    /// As they are stored.
    pub claims: BTreeMap<Key, DynamicObject>,
}

/// A scene, and the watches that keep it up to date.
pub struct Feed {
    pub scene: Scene,
    /// The kinds that the user may not list, each with the API server's words.
    pub forbidden: BTreeMap<Kind, String>,
    events: SelectAll<BoxStream<'static, (Kind, watcher::Result<Event<DynamicObject>>)>>,
    /// Kinds that are being listed.
    listing: BTreeSet<Kind>,
}

impl Feed {
    /// An empty `namespace` means all. The kinds between `target` and its clusters are added to `kinds`.
    pub async fn open(
        client: &Client,
        namespace: &str,
        kinds: &[Kind],
        target: Option<&Target>,
    ) -> Result<Self> {
        let mut kinds: BTreeSet<Kind> = kinds.iter().copied().collect();
        kinds.extend(
            target
                .into_iter()
                .flat_map(|target| [Kind::RayCluster, target.kind]),
        );
        kinds.extend(kinds.contains(&Kind::RayCronJob).then_some(Kind::RayJob));
        let feed = Self::as_far_as_allowed(client, namespace, kinds).await?;
        if let Some((kind, why)) = feed.forbidden.iter().find(|(kind, _)| !kind.is_optional()) {
            bail!("cannot list {}: {why}", kind.resource().plural);
        }
        Ok(feed)
    }

    pub async fn as_far_as_allowed(
        client: &Client,
        namespace: &str,
        listing: BTreeSet<Kind>,
    ) -> Result<Self> {
        let watch = |&kind: &Kind| {
            live::watch(client, kind, namespace)
                .map(move |event| (kind, event))
                .boxed()
        };
        let mut feed = Self {
            scene: Scene::default(),
            forbidden: BTreeMap::new(),
            events: futures::stream::select_all(listing.iter().map(watch)),
            listing,
        };
        feed.advance(true).await?;
        Ok(feed)
    }

    /// Returns once something has changed, and no kind is half listed. It can be cancelled.
    pub async fn changed(&mut self) -> Result<()> {
        self.advance(false).await
    }

    async fn advance(&mut self, is_first: bool) -> Result<()> {
        loop {
            let (kind, event) = self.events.next().await.context("the watches ended")?;
            match event {
                Ok(event) => {
                    self.scene.take(kind, &event);
                    match event {
                        Event::Init if !self.scene.cache.is_absent(kind) => {
                            _ = self.listing.insert(kind)
                        }
                        Event::InitDone => _ = self.listing.remove(&kind),
                        _ => {}
                    }
                }
                Err(watcher::Error::InitialListFailed(kube::Error::Api(status)))
                    if status.code == 404
                        || (status.code == 403 && (is_first || kind.is_optional())) =>
                {
                    self.forbidden
                        .extend((status.code == 403).then_some((kind, status.message)));
                    self.scene.cache.mark_absent(kind);
                    self.listing.remove(&kind);
                }
                Err(watcher::Error::InitialListFailed(error)) if is_first => {
                    return Err(live::cannot_list(kind, &error));
                }
                Err(watcher::Error::WatchError(status)) if status.code == 410 => {}
                Err(_) if is_first => {}
                Err(error) => output::remark(&format!(
                    "warning: the watch of {} failed; trying again: {error}",
                    kind.resource().plural
                )),
            }
            if self.listing.is_empty() {
                return Ok(());
            }
        }
    }

    /// Redraws a terminal, with running clocks. Anything else gets a new frame when more than the time
    /// has changed. It returns once there is no frame.
    pub async fn watch(
        &mut self,
        format: Option<Format>,
        frame: impl Fn(&Scene, Moment) -> Option<String>,
    ) -> Result<()> {
        let is_structured = matches!(format, Some(Format::Json | Format::Yaml));
        let redraws = std::io::stdout().is_terminal() && !is_structured;
        let separator = if format == Some(Format::Yaml) {
            "---"
        } else {
            ""
        };
        let mut shown = frame(&self.scene, Moment::default());
        while shown.is_some() {
            self.await_frame().await?;
            let before = std::mem::replace(&mut shown, frame(&self.scene, Moment::default()));
            let Some(text) = frame(&self.scene, now()) else {
                break;
            };
            if redraws {
                // Past the filter that would take it for a colour.
                std::io::Write::write_all(&mut std::io::stdout(), CLEAR_SCREEN.as_bytes())?;
                output::print(&text)?;
            } else if shown != before {
                output::print(&format!("{separator}\n{text}"))?;
            }
        }
        Ok(())
    }

    async fn await_frame(&mut self) -> Result<()> {
        let mut deadline = Instant::now() + CLOCK_TICK;
        while Instant::now() < deadline
            && let Ok(changed) = timeout_at(deadline, self.changed()).await
        {
            changed?;
            deadline = deadline.min(Instant::now() + FRAME);
        }
        while !self.listing.is_empty() {
            self.changed().await?;
        }
        Ok(())
    }
}

impl Scene {
    pub fn take(&mut self, kind: Kind, event: &Event<DynamicObject>) {
        self.cache.take(kind, event);
        if let (Kind::CapacityClaim, Event::InitApply(claim) | Event::Apply(claim)) = (kind, event)
        {
            self.claims.insert(Key::of_object(claim), claim.clone());
        }
    }

    pub fn ensure_installed(&self) -> Result<()> {
        ensure!(
            !self.cache.is_absent(Kind::CapacityClaim),
            "this cluster has no CapacityClaim CRD, so raygate is not installed. Check with: raygate doctor"
        );
        Ok(())
    }

    /// Every RayCluster, with as much of what belongs to it as the scene has.
    pub fn clusters(&self) -> Vec<Snapshot> {
        let snapshot = |key: &Key| {
            let mut snapshot = self.cache.snapshot_of(self.cache.known_lineage(key)?);
            snapshot
                .claim
                .take_if(|claim| !claim.meta.is_owned_by(&snapshot.lineage.cluster.meta));
            Some(snapshot)
        };
        self.cache
            .keys(Kind::RayCluster)
            .iter()
            .filter_map(snapshot)
            .collect()
    }

    /// The clusters of one workload, oldest first. With none, all of them.
    pub fn clusters_of(&self, namespace: &str, target: Option<&Target>) -> Result<Vec<Snapshot>> {
        let mut clusters = self.clusters();
        let Some(target) = target else {
            return Ok(clusters);
        };
        ensure!(
            self.cache
                .keys(target.kind)
                .contains(&Key::new(namespace, &target.name)),
            "{target} does not exist in namespace {namespace}. List what raygate manages there with: raygate status -n {namespace}"
        );
        clusters.retain(|Snapshot { lineage, .. }| {
            let owners = lineage
                .owners
                .iter()
                .map(|owner| (owner.kind, &owner.meta.name));
            let mut links = owners.chain([(Kind::RayCluster, &lineage.cluster.meta.name)]);
            links.any(|link| link == (target.kind, &target.name))
        });
        clusters.sort_by_key(|snapshot| snapshot.lineage.cluster.meta.created);
        Ok(clusters)
    }
}
