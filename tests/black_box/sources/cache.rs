//! The copies of repositories on the reconciler's disk look after themselves.

use std::path::PathBuf;

use crate::harness::*;

fn cache(site: &Site) -> PathBuf {
    site.services.files.path.join(format!("unmoor-sources-{}", rustix::process::geteuid().as_raw()))
}

fn entries(directory: PathBuf) -> Vec<PathBuf> {
    std::fs::read_dir(directory).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

fn copies(site: &Site) -> Vec<PathBuf> {
    entries(cache(site)).into_iter().flat_map(|slot| entries(slot.join("git"))).collect()
}

/// Git cannot compress it.
fn noise(bytes: usize) -> Vec<u8> {
    std::iter::repeat_with(|| fastrand::u8(..)).take(bytes).collect()
}

#[tokio::test]
async fn a_killed_process_leaves_one_copy_which_the_next_one_uses_and_cleans() {
    let site = Site::start().await;
    site.deploy("shop", &config_maps(1)).await;
    let packs = entries(copies(&site)[0].join("objects/pack"));
    site.services.kill_all().await;
    let debris = ["objects/pack/tmp_pack_x", "refs/heads/main.lock", "../../tmp/identity"]
        .map(|name| copies(&site)[0].join(name));
    for file in &debris {
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, "left behind").unwrap();
    }

    site.services.start_all().await;
    site.update("shop", &config_maps(2)).await;
    site.synced("shop").await;

    assert_eq!(copies(&site).len(), 1);
    assert!(!packs.is_empty() && packs.iter().all(|pack| pack.exists()));
    assert!(!debris.iter().any(|file| file.exists()));
}

#[tokio::test]
async fn a_cache_that_is_removed_or_damaged_is_made_again() {
    let site = Site::start().await;
    let web = Web::start(site.git.path()).await;
    site.trust(&web.certificate).await;
    site.give_credentials("team", "repo-creds", json!({"url": web.url, "username": "me", "password": PASSWORD})).await;
    let spec = |path: &str| json!({"source": {"repoURL": format!("{}/git", web.url), "path": path}});
    site.write("other", &[config_map("other")]);
    site.commit(&[("built/kustomization.yaml", "{configMapGenerator: [{name: built}]}")]);
    site.deploy_with("shop", spec("shop"), &config_maps(1)).await;

    // A removal file by file would fail if Unmoor wrote a file meanwhile. A rename takes the whole cache away at once.
    std::fs::rename(cache(&site), cache(&site).with_extension("removed")).unwrap();
    site.create("built", spec("built")).await;
    site.synced("built").await;

    for pack in entries(copies(&site)[0].join("objects/pack")) {
        std::fs::remove_file(&pack).unwrap();
        std::fs::write(pack, "not a pack").unwrap();
    }
    site.update("shop", &config_maps(2)).await;
    site.synced("shop").await;
    site.create("other", spec("other")).await;
    site.synced("other").await;
}

#[tokio::test]
async fn the_cache_keeps_to_its_limit() {
    let variables = vec![("UNMOOR_CACHE_LIMIT", "1Mi".to_owned()), ("UNMOOR_POLL_INTERVAL", "1s".to_owned())];
    let site = Setup { variables, ..Setup::default() }.start().await;
    site.git.write("video", noise(700 << 10)).unwrap();
    site.deploy("one", &[config_map("one")]).await;
    // Another spelling of the URL gets a copy of its own, and the two do not fit together.
    site.deploy_with("two", json!({"source": {"repoURL": format!("{}/.git", site.git.url())}}), &[config_map("two")])
        .await;
    eventually("a copy to go", async || (copies(&site).len() < 2).then_some(()).context("there are two")).await;
    site.tear_down("two").await;

    site.git.write("video", noise(2 << 20)).unwrap();
    site.update("one", &[config_map("one"), config_map("more")]).await;

    site.reports_that("uapp/one", "TooLarge", &["limit of 1 MiB", "--cache-limit"]).await;
    eventually("the disk to be free", async || copies(&site).is_empty().then_some(()).context("a copy is left")).await;
}
