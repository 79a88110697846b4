//! `unmoor ui`, and a headless Chromium that is driven over WebDriver.

use std::process::Command;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use unmoor_sandbox::{Port, Process, Scratch, find_tool};

use super::{Site, eventually, http, program, text};

pub struct Browser {
    _processes: Vec<Process>,
    pub page: Port,
    driver: Port,
    session: String,
    _files: Scratch,
}

impl Browser {
    pub async fn start(site: &Site) -> Self {
        let (page, driver, files) = (Port::reserve().unwrap(), Port::reserve().unwrap(), Scratch::new().unwrap());
        let (mut ui, mut chromedriver) = (Command::new(program()), Command::new(find_tool("chromedriver").unwrap()));
        ui.args(["ui", "--listen", &page.address(), "--server", &site.services.server()]);
        chromedriver.arg(format!("--port={}", driver.number)).env("HOME", &files.path).env("TMPDIR", &files.path);
        let mut processes = Vec::new();
        for (command, port) in [(ui, &page), (chromedriver, &driver)] {
            let mut process = Process::start(&command, &files.path.join("log")).unwrap();
            process.until_ready("the browser", async || port.answers()).await.unwrap();
            processes.push(process);
        }
        let quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update \
                     --disable-sync --disable-dev-shm-usage --no-proxy-server --window-size=1280,900";
        let only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";
        // As root it does not start with its sandbox.
        let as_root = rustix::process::geteuid().is_root().then_some("--no-sandbox");
        let options = json!({"binary": find_tool("chromium").unwrap(), "args": Vec::from_iter(quiet.split(' ').chain([only_loopback]).chain(as_root))});
        let mut browser = Self { _processes: processes, page, driver, session: String::new(), _files: files };
        let wishes = json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "SEVERE"}}}});
        browser.session = format!("/{}", text(&browser.send("", wishes).await.unwrap()["sessionId"]));
        browser
    }

    async fn send(&self, command: &str, body: Value) -> anyhow::Result<Value> {
        let (address, path) = (self.driver.address(), format!("/session{}{command}", self.session));
        let (code, reply) = http(&address, "POST", &path, &[("host", &address)], &body.to_string()).await;
        anyhow::ensure!(code == 200, "{command}: {reply}");
        Ok(serde_json::from_str::<Value>(&reply)?["value"].take())
    }

    pub async fn open(&self, place: &str) {
        self.send("/url", json!({"url": format!("http://{}/#/{place}", self.page.address())})).await.unwrap();
    }

    pub async fn reload(&self) {
        self.send("/refresh", json!({})).await.unwrap();
    }

    pub async fn script(&self, script: &str) -> Value {
        self.send("/execute/sync", json!({"script": script, "args": []})).await.unwrap()
    }

    /// Waits until the page shows all of `parts`, however it spaces them. Returns all that it shows.
    pub async fn shows(&self, parts: &[&str]) -> String {
        eventually(&format!("the page to show {parts:?}"), async || {
            let shown = text(&self.script("return document.body.innerText").await)
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ");
            anyhow::ensure!(parts.iter().all(|part| shown.contains(part)), "it shows {shown}");
            Ok(shown)
        })
        .await
    }

    /// Types `keys`, in which a line break is Enter.
    pub async fn press(&self, keys: &str) {
        let strokes = keys
            .replace('\n', "\u{e007}")
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})))
            .collect::<Vec<_>>();
        self.send("/actions", json!({"actions": [{"type": "key", "id": "keyboard", "actions": strokes}]}))
            .await
            .unwrap();
    }

    /// Presses Tab until the link or button with this text has the focus, and then Enter.
    pub async fn choose(&self, label: &str) {
        self.shows(&[label]).await;
        for _ in 0..100 {
            self.press("\u{e004}").await;
            if self.script("return document.activeElement.textContent").await == label {
                return self.press("\n").await;
            }
        }
        panic!("the keyboard does not reach {label:?}");
    }

    /// The errors in its console since this was last called.
    pub async fn errors(&self) -> Value {
        self.send("/se/log", json!({"type": "browser"})).await.unwrap()
    }

    /// Leaves a picture in `target/screenshots`, for people to look at.
    pub async fn screenshot(&self, name: &str) {
        let owner_graph =
            self.send("/goog/cdp/execute", json!({"cmd": "Page.captureScreenshot", "params": {}})).await.unwrap();
        let directory = program().with_file_name("../screenshots");
        std::fs::create_dir_all(&directory).unwrap();
        std::fs::write(
            directory.join(format!("{name}.png")),
            BASE64_STANDARD.decode(text(&owner_graph["data"])).unwrap(),
        )
        .unwrap();
    }
}
