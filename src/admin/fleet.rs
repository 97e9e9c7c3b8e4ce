//! Followers' reports to the leader: their form, their signatures, and taking them in.
//!
//! Each replica signs with a key made at boot, whose public half it writes into the Lease. So
//! whoever may update the Lease may report, and there is no shared secret to leak.

use std::{collections::HashMap, sync::Arc, time::Duration};

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::StatusCode;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::{policy::RouteReport, route::Routes};

pub const REPORTS_PATH: &str = "/replica-reports";
pub const REPLICA_HEADER: &str = "x-llmroute-replica";
pub const SIGNATURE_HEADER: &str = "x-llmroute-signature";
/// Followers report every second. One that has been silent this long has no share of the limits.
const PRESENT_FOR: Duration = Duration::from_secs(5);
const FORGET_AFTER: Duration = Duration::from_secs(5 * 60);

#[derive(Serialize, Deserialize)]
pub struct Report {
    /// The boot id of the leader that it is meant for, so that no other counts it again.
    pub leader: String,
    /// The same when a report is sent again, so that it counts once.
    pub sequence: u64,
    /// Each route's `namespace/name` and UID.
    pub routes: Vec<(String, String, RouteReport)>,
}

impl Report {
    fn count_into(self, routes: &Routes) {
        for (name, uid, theirs) in self.routes {
            if let Some(route) = routes.get(&name).filter(|route| route.uid == uid) {
                route.absorb(theirs);
            }
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Receipt {
    pub replicas: u32,
}

/// One run of one process.
pub struct Identity {
    pub boot_id: String,
    key: Ed25519KeyPair,
}

impl Identity {
    pub fn generate() -> Self {
        let key = Ed25519KeyPair::generate().expect("the system has randomness");
        Self { boot_id: uuid::Uuid::new_v4().simple().to_string(), key }
    }

    pub fn public_key(&self) -> String {
        BASE64_STANDARD.encode(self.key.public_key())
    }

    pub fn sign(&self, body: &[u8]) -> String {
        BASE64_STANDARD.encode(self.key.sign(body))
    }
}

struct Peer {
    public_key: Vec<u8>,
    sequence: u64,
    known_since: Instant,
    last_heard: Option<Instant>,
}

pub struct Fleet {
    pub identity: Identity,
    routes: Arc<Routes>,
    peers: Mutex<HashMap<String, Peer>>,
}

impl Fleet {
    pub fn new(routes: Arc<Routes>) -> Arc<Self> {
        Arc::new(Self { identity: Identity::generate(), routes, peers: Mutex::default() })
    }

    /// Trusts exactly these boot ids and public keys from now on.
    pub fn trust<'a>(&self, keys: impl Iterator<Item = (&'a str, &'a str)>) {
        let mut peers = self.peers.lock();
        let mut known = std::mem::take(&mut *peers);
        peers.extend(keys.filter(|(id, _)| *id != self.identity.boot_id).filter_map(
            |(id, key)| {
                let public_key = BASE64_STANDARD.decode(key).ok()?;
                let fresh = || Peer {
                    public_key,
                    sequence: 0,
                    known_since: Instant::now(),
                    last_heard: None,
                };
                Some((id.to_owned(), known.remove(id).unwrap_or_else(fresh)))
            },
        ));
    }

    /// Gives every peer time to find this new leader before it is counted out.
    pub fn expect_reports(&self) {
        self.peers.lock().values_mut().for_each(|peer| peer.known_since = Instant::now());
    }

    pub fn has_left(&self, boot_id: &str) -> bool {
        self.peers.lock().get(boot_id).is_some_and(|peer| {
            peer.last_heard.unwrap_or(peer.known_since).max(peer.known_since).elapsed()
                > FORGET_AFTER
        })
    }

    /// The followers that are at work.
    pub fn followers(&self) -> u32 {
        let is_present =
            |peer: &&Peer| peer.last_heard.is_some_and(|at| at.elapsed() < PRESENT_FOR);
        self.peers.lock().values().filter(is_present).count() as u32
    }

    /// Whether the count of followers may still be short of some that have yet to report.
    pub fn is_gathering(&self) -> bool {
        let is_awaited = |peer: &Peer| {
            peer.known_since.elapsed() < PRESENT_FOR
                && peer.last_heard.is_none_or(|at| at < peer.known_since)
        };
        self.peers.lock().values().any(is_awaited)
    }

    pub fn knows(&self, boot_id: &str) -> bool {
        self.peers.lock().contains_key(boot_id)
    }

    pub fn accept(
        &self,
        boot_id: &str,
        signature: &str,
        body: &[u8],
    ) -> Result<Receipt, StatusCode> {
        let mut peers = self.peers.lock();
        let peer = peers.get_mut(boot_id).ok_or(StatusCode::UNAUTHORIZED)?;
        let signature = BASE64_STANDARD.decode(signature).map_err(|_| StatusCode::UNAUTHORIZED)?;
        UnparsedPublicKey::new(&ED25519, &peer.public_key)
            .verify(body, &signature)
            .map_err(|_| StatusCode::UNAUTHORIZED)?;
        let report: Report = serde_json::from_slice(body).map_err(|_| StatusCode::BAD_REQUEST)?;
        if report.leader != self.identity.boot_id || !self.routes.is_leader() {
            return Err(StatusCode::CONFLICT);
        }
        if report.sequence > peer.sequence {
            (peer.sequence, peer.last_heard) = (report.sequence, Some(Instant::now()));
            drop(peers);
            report.count_into(&self.routes);
        }
        Ok(Receipt { replicas: self.routes.replicas() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_report_signed_with_a_listed_key_for_this_leader_is_taken() {
        let (fleet, follower, stranger) =
            (Fleet::new(Routes::new().0), Identity::generate(), Identity::generate());
        fleet.trust([(follower.boot_id.as_str(), follower.public_key().as_str())].into_iter());
        let body = |leader: &str| {
            serde_json::to_vec(&Report { leader: leader.into(), sequence: 1, routes: Vec::new() })
                .unwrap()
        };
        let (ours, stale) = (body(&fleet.identity.boot_id), body("an earlier leader"));
        let refusal = |sender: &Identity, signature: String, body| {
            fleet.accept(&sender.boot_id, &signature, body).err()
        };
        assert_eq!(refusal(&stranger, stranger.sign(&ours), &ours), Some(StatusCode::UNAUTHORIZED));
        assert_eq!(refusal(&follower, stranger.sign(&ours), &ours), Some(StatusCode::UNAUTHORIZED));
        assert_eq!(
            refusal(&follower, follower.sign(&stale), &ours),
            Some(StatusCode::UNAUTHORIZED)
        );
        assert_eq!(refusal(&follower, follower.sign(&stale), &stale), Some(StatusCode::CONFLICT));
        assert_eq!(fleet.followers(), 0);
        assert_eq!(refusal(&follower, follower.sign(&ours), &ours), None);
        assert_eq!(fleet.followers(), 1);
    }
}
