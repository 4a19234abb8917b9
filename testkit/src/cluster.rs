//! A real etcd, kube-apiserver and kube-controller-manager on loopback. Pods stay Pending.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Condvar, Mutex};

use serde_json::json;
use tempfile::TempDir;

use crate::api::Api;
use crate::keys::Key;
use crate::process::{Run, Server, free_port};
use crate::tools::{Set, tool};

const TOKEN: &str = "test-admin";
/// More clusters than this at once would starve each other on a small machine.
const MOST_AT_ONCE: usize = 2;

pub struct Cluster {
    pub api: Api,
    pub set: Set,
    program: PathBuf,
    port: u16,
    etcd_port: u16,
    flags: Vec<String>,
    // Dropped in this order.
    controllers: Option<Server>,
    api_server: Option<Server>,
    _etcd: Server,
    folder: TempDir,
    _turn: Turn,
}

impl Cluster {
    /// Nothing if its programs are not installed. Kubernetes 1.34 has mutation and image volumes.
    pub fn start(set: Set) -> Option<Self> {
        Self::start_with(set, &[])
    }

    /// With more flags for the API server.
    pub fn start_with(set: Set, flags: &[&str]) -> Option<Self> {
        Self::start_program(set, tool(set, "kube-apiserver")?, flags)
    }

    /// With another kube-apiserver than the set has.
    pub fn start_program(set: Set, program: PathBuf, flags: &[&str]) -> Option<Self> {
        let etcd = tool(Set::Current, "etcd")?;
        let (turn, folder) = (Turn::wait(), TempDir::new().unwrap());
        let key = Key::generate();
        std::fs::write(folder.path().join("accounts.key"), key.private_pem()).unwrap();
        std::fs::write(folder.path().join("accounts.pub"), key.public_pem()).unwrap();
        std::fs::write(
            folder.path().join("tokens"),
            format!("{TOKEN},admin,1,system:masters"),
        )
        .unwrap();
        let (etcd, etcd_port) = on_free_port(|port| start_etcd(&etcd, folder.path(), port));
        let mut cluster = Self {
            api: Api::new(0, TOKEN),
            set,
            program,
            port: 0,
            etcd_port,
            flags: flags.iter().map(ToString::to_string).collect(),
            controllers: None,
            api_server: None,
            _etcd: etcd,
            folder,
            _turn: turn,
        };
        cluster.restart();
        Some(cluster)
    }

    /// Kills the API server and starts another on the same data.
    pub fn restart(&mut self) {
        (self.controllers, self.api_server) = (None, None);
        let (server, port) = on_free_port(|port| self.start_api_server(port));
        (self.api, self.api_server, self.port) = (Api::new(port, TOKEN), Some(server), port);
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "users": [{"name": "admin", "user": {"token": TOKEN}}],
            "clusters": [{"name": "test", "cluster": {
                "server": format!("https://127.0.0.1:{port}"),
                "insecure-skip-tls-verify": true,
            }}],
        });
        std::fs::write(self.kubeconfig(), config.to_string()).unwrap();
    }

    fn start_api_server(&self, port: u16) -> Result<Server, String> {
        let mut command = Command::new(&self.program);
        command.current_dir(self.folder.path()).args([
            &format!("--etcd-servers=http://127.0.0.1:{}", self.etcd_port),
            &format!("--secure-port={port}"),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--cert-dir=certs",
            "--token-auth-file=tokens",
            "--authorization-mode=RBAC",
            "--service-account-key-file=accounts.pub",
            "--service-account-signing-key-file=accounts.key",
            "--service-account-issuer=https://localhost",
            "--disable-admission-plugins=ServiceAccount",
        ]);
        if self.set == Set::Current {
            command.arg("--feature-gates=MutatingAdmissionPolicy=true,ImageVolume=true");
            command.arg("--runtime-config=admissionregistration.k8s.io/v1beta1=true");
        }
        let mut server = Server::start(command.args(&self.flags), &self.path("kube-apiserver.log"));
        let api = Api::new(port, TOKEN);
        server
            .wait_ready(|| api.answers("/readyz") && api.answers("/api/v1/namespaces/default"))?;
        Ok(server)
    }

    /// Starts the workload controllers, and the one that fills in `status.typeChecking`.
    pub fn start_controllers(&mut self) {
        let mut command = Command::new(tool(self.set, "kube-controller-manager").unwrap());
        command.arg("--kubeconfig").arg(self.kubeconfig()).args([
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=200",
            "--controllers=deployment,replicaset,replicationcontroller,statefulset,daemonset,job,cronjob,\
             garbagecollector,validatingadmissionpolicy-status-controller",
        ]);
        self.controllers = Some(Server::start(&mut command, &self.path("controllers.log")));
    }

    /// A file in the API server's working folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.path("kubeconfig")
    }

    pub fn api_server_id(&self) -> u32 {
        self.api_server.as_ref().unwrap().id()
    }

    pub fn kubectl_command(&self) -> Command {
        let mut command = Command::new(tool(Set::Current, "kubectl").unwrap());
        command
            .env_clear()
            .env("HOME", self.folder.path())
            .env("KUBECONFIG", self.kubeconfig());
        command
    }

    /// Runs kubectl in a folder, with arguments that are split at spaces.
    pub fn kubectl(&self, folder: &Path, arguments: &str) -> Run {
        Run::of(
            self.kubectl_command()
                .current_dir(folder)
                .args(arguments.split_whitespace()),
        )
    }
}

fn start_etcd(program: &Path, folder: &Path, port: u16) -> Result<Server, String> {
    let [client, peer] = [port, free_port()].map(|port| format!("http://127.0.0.1:{port}"));
    let mut command = Command::new(program);
    command.current_dir(folder).args([
        format!("--data-dir=etcd-{port}"),
        format!("--listen-client-urls={client}"),
        format!("--advertise-client-urls={client}"),
        format!("--listen-peer-urls={peer}"),
        format!("--initial-advertise-peer-urls={peer}"),
        format!("--initial-cluster=default={peer}"),
        "--unsafe-no-fsync".into(),
    ]);
    let log = folder.join("etcd.log");
    let mut server = Server::start(&mut command, &log);
    server.wait_ready(|| {
        std::fs::read_to_string(&log)
            .unwrap()
            .contains("ready to serve client")
    })?;
    Ok(server)
}

/// Another test may take a free port first, so a server that exits gets other tries.
fn on_free_port(start: impl Fn(u16) -> Result<Server, String>) -> (Server, u16) {
    let attempt = || {
        let port = free_port();
        start(port).map(|server| (server, port))
    };
    attempt()
        .or_else(|_| attempt())
        .or_else(|_| attempt())
        .unwrap_or_else(|log| panic!("{log}"))
}

static RUNNING: (Mutex<usize>, Condvar) = (Mutex::new(0), Condvar::new());

struct Turn;

impl Turn {
    fn wait() -> Self {
        *RUNNING
            .1
            .wait_while(RUNNING.0.lock().unwrap(), |running| {
                *running >= MOST_AT_ONCE
            })
            .unwrap() += 1;
        Self
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *RUNNING.0.lock().unwrap() -= 1;
        RUNNING.1.notify_one();
    }
}
