//! The kubectl flags, and the routes that they lead to.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use kube::{
    Api, Client, Config,
    api::{ApiResource, DynamicObject, Patch, PatchParams},
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::json;

use crate::api::{LlmRoute, RouteKey};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[group(id = "kubectl")]
#[command(next_help_heading = "Cluster")]
pub struct Args {
    /// The route's namespace [default: the context's]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig file to use
    #[arg(long, value_name = "FILE", global = true)]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, global = true)]
    context: Option<String>,
    /// The kubeconfig cluster to use
    #[arg(long, global = true)]
    cluster: Option<String>,
    /// The kubeconfig user to use
    #[arg(long, global = true)]
    user: Option<String>,
    /// A user to impersonate
    #[arg(long = "as", value_name = "USER", global = true)]
    impersonate: Option<String>,
}

/// A route as people name it.
#[derive(Clone)]
pub struct Target {
    pub namespace: Option<String>,
    pub name: String,
}

impl Target {
    pub fn in_namespace_or(&self, default: &str) -> anyhow::Result<RouteKey> {
        let namespace = self.namespace.as_deref().unwrap_or(default);
        ensure!(is_name(namespace), "{namespace:?} is not a namespace's name");
        Ok(RouteKey { namespace: namespace.into(), name: self.name.clone() })
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(char::is_alphanumeric)
        && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.'))
}

impl std::str::FromStr for Target {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let (namespace, name) = text.split_once('/').map_or((None, text), |it| (Some(it.0), it.1));
        ensure!(
            is_name(name) && namespace.is_none_or(is_name),
            "write NAME or NAMESPACE/NAME, in lower-case letters, digits, dashes and dots"
        );
        Ok(Self { namespace: namespace.map(Into::into), name: name.into() })
    }
}

/// Untyped, so that a route which cannot be decoded is still shown, and hides no other.
pub type Routes = Api<DynamicObject>;

pub fn resource() -> ApiResource {
    ApiResource::erase::<LlmRoute>(&())
}

impl Args {
    pub async fn client(&self) -> anyhow::Result<Client> {
        let options = KubeConfigOptions {
            context: self.context.clone(),
            cluster: self.cluster.clone(),
            user: self.user.clone(),
        };
        let mut config = match &self.kubeconfig {
            Some(file) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?
            }
            None if self.context.is_some() || self.cluster.is_some() || self.user.is_some() => {
                Config::from_kubeconfig(&options).await?
            }
            None => Config::infer()
                .await
                .context("no cluster is configured: set KUBECONFIG or --kubeconfig")?,
        };
        config.default_namespace = self.namespace.clone().unwrap_or(config.default_namespace);
        config.auth_info.impersonate = self.impersonate.clone().or(config.auth_info.impersonate);
        (config.default_retry, config.connect_timeout) = (false, Some(CONNECT_TIMEOUT));
        Ok(Client::try_from(config)?)
    }

    /// The flags that chose the cluster and the user, as they would be typed, each after a space.
    pub fn flags(&self) -> String {
        let given = [
            ("kubeconfig", self.kubeconfig.as_deref().and_then(|file| file.to_str())),
            ("context", self.context.as_deref()),
            ("cluster", self.cluster.as_deref()),
            ("user", self.user.as_deref()),
            ("as", self.impersonate.as_deref()),
        ];
        let flag = |(name, value): (&str, Option<&str>)| {
            Some(format!(" --{name} {}", shlex::try_quote(value?).ok()?))
        };
        given.into_iter().filter_map(flag).collect()
    }

    /// The routes of `namespace`, or of the one that the flags lead to.
    pub async fn routes(&self, namespace: Option<&str>) -> anyhow::Result<Routes> {
        let client = self.client().await?;
        let namespace = namespace.unwrap_or(client.default_namespace());
        Ok(Api::namespaced_with(client.clone(), namespace, &resource()))
    }
}

/// Says what the API server said, without kube's dump of the whole reply.
pub fn explain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow::anyhow!("{}", status.message),
        error => error.into(),
    }
}

/// `None` removes the annotation.
pub async fn annotate(
    routes: &Routes,
    route: &str,
    name: &str,
    value: Option<String>,
) -> anyhow::Result<DynamicObject> {
    let patch = Patch::Merge(json!({"metadata": {"annotations": {name: value}}}));
    routes.patch(route, &PatchParams::default(), &patch).await.map_err(explain)
}
