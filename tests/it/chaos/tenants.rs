//! The keys of a run. Each round brings a new family with small budgets, so that some are always running out.

use serde_json::json;

use crate::support::{Api, Rig};

pub struct Tenant {
    pub id: String,
    pub token: String,
}

/// A limit, and the tenants whose spending counts against it.
pub struct Budget {
    pub credits: u64,
    pub tenants: Vec<usize>,
}

pub struct Tenants {
    /// The families in turn, and last one key that never runs out.
    pub all: Vec<Tenant>,
    pub budgets: Vec<Budget>,
}

pub const FAMILY: usize = 5;

impl Tenants {
    pub fn create(rig: &Rig, rounds: u64) -> Self {
        let (server, mut all, mut budgets) = (rig.serve(), Vec::new(), Vec::new());
        let create = |api: &Api, path: &str, input| {
            let created = api.post(path, input).expect(201).json;
            let [id, token] = ["id", "key"].map(|field| created[field].as_str().unwrap_or_default().to_owned());
            Tenant { id, token }
        };
        for round in 0..rounds {
            let group = format!("group-{round}");
            create(&server.admin, "/admin/groups", json!({"name": group, "lifetime_credits": 150}));
            let key = |name: &str, credits: u64, group: Option<&str>| {
                let name = format!("{name}-{round}");
                let input = json!({"name": name, "lifetime_credits": credits, "group": group, "can_delegate": true});
                create(&server.admin, "/admin/keys", input)
            };
            let parent = key("parent", 100, Some(&group));
            let [elder, younger] = ["elder", "younger"].map(|name| {
                create(
                    &server.with_token(&parent.token),
                    "/gateway/keys",
                    json!({"name": name, "lifetime_credits": 45}),
                )
            });
            let first = all.len();
            all.extend([parent, elder, younger, key("peer", 80, Some(&group)), key("loner", 12, None)]);
            let limits = [(150, 0..4), (100, 0..3), (45, 1..2), (45, 2..3), (80, 3..4), (12, 4..FAMILY)];
            budgets.extend(
                limits.map(|(credits, members)| Budget {
                    credits,
                    tenants: members.map(|member| first + member).collect(),
                }),
            );
        }
        all.push(create(&server.admin, "/admin/keys", json!({"name": "rich", "unlimited": true})));
        server.stop();
        Self { all, budgets }
    }

    pub fn rich(&self) -> usize {
        self.all.len() - 1
    }
}
