//! The controller's job without a cluster: routes come from a file, and status goes to a folder.

mod data_dir;
mod manifest;
mod schema;
pub mod yaml;

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use data_dir::DataDir;
use manifest::Files;
pub use manifest::{Manifest, read_files};
use tokio::{sync::mpsc, task::spawn_blocking};
use tokio_util::sync::CancellationToken;

use crate::{
    api::RouteKey,
    route::{Definition, GeneratedKeys, Route, Routes, Update, clock},
};

const POLL_EVERY: Duration = Duration::from_millis(500);

pub struct Standalone {
    paths: Vec<PathBuf>,
    data_dir: DataDir,
    /// Without one, no client keys are generated.
    gateway_url: Option<String>,
    routes: Arc<Routes>,
    applied: BTreeMap<RouteKey, Definition>,
    /// The files' content at the last attempt to apply it, and at the last look.
    tried: Files,
    seen: Files,
}

impl Standalone {
    /// Fails on a bad file. Later, a bad edit only leaves the last good one in force.
    pub fn start(
        paths: Vec<PathBuf>,
        data_dir: PathBuf,
        gateway_url: Option<String>,
        routes: Arc<Routes>,
    ) -> anyhow::Result<Self> {
        let files = read_files(&paths)?;
        let (data_dir, applied) = (DataDir(data_dir), BTreeMap::new());
        let mut standalone = Self {
            paths,
            data_dir,
            gateway_url,
            routes,
            applied,
            tried: files.clone(),
            seen: files,
        };
        standalone.apply()?;
        standalone.routes.mark_synced();
        Ok(standalone)
    }

    pub async fn run(self, updates: mpsc::UnboundedReceiver<Update>, stop: CancellationToken) {
        let saving = save_statuses(self.data_dir.clone(), self.routes.clone(), updates, &stop);
        tokio::join!(stop.run_until_cancelled(self.follow_edits()), saving);
    }

    async fn follow_edits(mut self) {
        loop {
            tokio::time::sleep(POLL_EVERY).await;
            let look = spawn_blocking(move || {
                self.look();
                self
            });
            self = look.await.expect("reading the file does not panic");
        }
    }

    /// Applies content that has stood for two looks, since an editor may be halfway through saving.
    fn look(&mut self) {
        let files = read_files(&self.paths);
        let previous =
            std::mem::replace(&mut self.seen, files.as_ref().cloned().unwrap_or_default());
        if self.seen != previous || self.seen == self.tried {
            return;
        }
        self.tried = previous;
        if let Err(error) = files.and_then(|_| self.apply()) {
            tracing::error!(
                error = format!("{error:#}"),
                "the edit is refused; the last good routes stay in force"
            );
        }
    }

    fn apply(&mut self) -> anyhow::Result<()> {
        let Manifest { mut routes, vault } = Manifest::parse(&self.tried)?;
        for (key, definition) in &mut routes {
            if let Some(previous) = self.applied.get(key) {
                definition.generation =
                    previous.generation + i64::from(previous.spec != definition.spec);
            }
            self.keep_keys(key, definition)?;
        }
        for (key, definition) in &routes {
            self.routes.apply(key, definition, &vault, || self.data_dir.load_status(key));
        }
        self.applied
            .keys()
            .filter(|key| !routes.contains_key(key))
            .for_each(|key| self.routes.remove(key));
        tracing::info!(routes = routes.len(), "synced");
        self.applied = routes;
        Ok(())
    }

    fn keep_keys(&self, key: &RouteKey, definition: &mut Definition) -> anyhow::Result<()> {
        let Some(gateway_url) =
            self.gateway_url.as_ref().filter(|_| definition.wants_generated_keys())
        else {
            return Ok(());
        };
        let saved = self.data_dir.load_variables(key);
        definition.generated_keys = GeneratedKeys::read(&saved);
        let wanted = definition.wanted_keys(clock::now());
        let variables = wanted.variables(gateway_url, key);
        if variables != saved {
            self.data_dir.save_variables(key, &variables)?;
            tracing::info!(route = %key, file = %self.data_dir.keys_path(key).display(), "wrote the client's variables");
        }
        definition.generated_keys = Some(wanted);
        Ok(())
    }
}

async fn save_statuses(
    data_dir: DataDir,
    routes: Arc<Routes>,
    mut updates: mpsc::UnboundedReceiver<Update>,
    stop: &CancellationToken,
) {
    let save = async |routes: Vec<Arc<Route>>| {
        let data_dir = data_dir.clone();
        let save_all = move || {
            let failures = routes.iter().filter_map(|route| data_dir.save_status(route).err());
            failures.collect::<Vec<_>>().pop()
        };
        if let Ok(Some(error)) = spawn_blocking(save_all).await {
            tracing::warn!(error = format!("{error:#}"), "cannot save status");
        }
    };
    let mut batch = Vec::new();
    while stop.run_until_cancelled(updates.recv_many(&mut batch, 4096)).await.is_some() {
        let due = batch.drain(..).filter_map(|update| match update {
            Update::Status(route) => Some((route.key.clone(), route)),
            _ => None,
        });
        save(due.collect::<HashMap<_, _>>().into_values().collect()).await;
    }
    save(routes.all()).await;
}
