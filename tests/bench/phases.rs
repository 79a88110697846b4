//! The phases that a tool is timed over. Each checks its end state.

use std::{ops::Range, time::Duration};

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use unmoor_kube::{Patch, Path, View};
use unmoor_model::base::json::text;

use crate::{
    run::{Run, Tool, config_map, program},
    stage::{delete, each},
};

impl Run {
    /// How long `phase` takes, in seconds. Memory is sampled meanwhile.
    pub async fn timed(&self, phase: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<f64> {
        let (began, sample) =
            (Instant::now(), || self.peak_bytes.set(self.peak_bytes.get().max(self.usage().proportional_bytes)));
        let sampling = async {
            loop {
                sleep(Duration::from_millis(200)).await;
                sample();
            }
        };
        tokio::select! { done = phase => done?, () = sampling => {} }
        let seconds = began.elapsed().as_secs_f64();
        sample();
        Ok(seconds)
    }

    fn manifests(&self, numbers: Range<usize>) -> impl Iterator<Item = (Path, Value)> {
        let all = numbers.flat_map(|number| {
            (0..self.workload.objects).map(move |it| config_map(&format!("app{number}"), it, "first"))
        });
        all.map(|it| (self.object_path().join(text(&it["metadata"]["name"])), it))
    }

    /// From creating the first of these Applications until `total` are Synced, and all their objects exist.
    pub async fn sync(&self, numbers: Range<usize>, total: usize) -> anyhow::Result<f64> {
        self.timed(async {
            if self.tool == Tool::Bare {
                each(self.manifests(numbers).map(async |(path, it)| self.edge.patch(&path, Patch::Apply, &it).await))
                    .await?;
            } else {
                self.create_all(numbers, "edge").await?;
                self.until_synced(total).await?;
            }
            self.objects.until("the objects", |it| it.by_name.len() >= total * self.workload.objects).await.map(drop)
        })
        .await
    }

    pub async fn until_synced(&self, total: usize) -> anyhow::Result<()> {
        self.applications.until("the sync", |it| it.count(&self.commit) >= total).await.map(drop)
    }

    pub async fn sync_all(&self) -> anyhow::Result<f64> {
        self.sync(0..self.workload.applications, self.workload.applications).await
    }

    /// From deleting an object until it is back.
    pub async fn repair(&self, number: usize) -> anyhow::Result<f64> {
        let (path, manifest) = self.manifests(number..number + 1).next().context("there are no objects")?;
        let name = text(&manifest["metadata"]["name"]);
        let before = self.objects.word(name);
        self.timed(async {
            delete(&self.edge, path.clone()).await?;
            if self.tool == Tool::Bare {
                self.edge.patch(&path, Patch::Apply, &manifest).await?;
            }
            self.objects.until_renewed(name, before).await.map(drop)
        })
        .await
    }

    /// Commits a change to the file of one Application, and tells nobody.
    pub fn commit_change(&mut self, number: usize, value: &str) -> anyhow::Result<()> {
        self.write(number, value)?;
        self.commit = self.git.commit()?;
        Ok(())
    }

    /// Makes these Applications fetch, by an annotation on each.
    pub async fn refresh(&self, numbers: Range<usize>) -> anyhow::Result<()> {
        let annotation = match self.tool {
            Tool::ArgoCd => json!({"argocd.argoproj.io/refresh": "normal"}),
            _ => json!({"unmoor.dev/refresh": self.commit}),
        };
        let patch = json!({"metadata": {"annotations": annotation}});
        let path = |number| self.application_path().join(&format!("app{number}"));
        each(numbers.map(async |number| self.hub.patch(&path(number), Patch::Merge, &patch).await)).await
    }

    /// From the news of a commit that changes one file until every Application is Synced at it. Argo CD must refresh
    /// each Application for that, and one is enough for Unmoor to fetch.
    pub async fn commit_one_file(&mut self) -> anyhow::Result<f64> {
        self.commit_change(0, "second")?;
        let told = if self.tool == Tool::ArgoCd { self.workload.applications } else { 1 };
        let seconds = self.timed(async {
            self.refresh(0..told).await?;
            self.until_synced(self.workload.applications).await
        });
        let seconds = seconds.await?;
        self.check_value(0, "second").await?;
        Ok(seconds)
    }

    /// From the news of a commit that changes the file of one Application until its object has changed. The tool hears
    /// of the commit through the Applications in `told`.
    pub async fn commit_to_object(&mut self, number: usize, value: &str, told: Range<usize>) -> anyhow::Result<f64> {
        let name = format!("app{number}-0");
        let before = self.objects.word(&name);
        self.commit_change(number, value)?;
        let began = Instant::now();
        let ((), changed) = tokio::try_join!(self.refresh(told), self.objects.until_renewed(&name, before))?;
        self.check_value(number, value).await?;
        Ok((changed - began).as_secs_f64())
    }

    async fn check_value(&self, number: usize, value: &str) -> anyhow::Result<()> {
        let object = self.edge.get(&self.object_path().join(&format!("app{number}-0")), View::Whole).await?;
        ensure!(object.unwrap_or_default()["data"]["key"] == value, "the commit was not applied");
        Ok(())
    }

    /// Times a command of Unmoor, which must print `expected`.
    pub async fn command(&self, arguments: &[&str], expected: &str) -> anyhow::Result<f64> {
        let (began, mut command) = (Instant::now(), tokio::process::Command::new(program()?));
        let ran = command.args(arguments).args(["--server", &self.server]).output().await?;
        let printed = String::from_utf8_lossy(&ran.stdout) + String::from_utf8_lossy(&ran.stderr);
        ensure!(printed.contains(expected), "unmoor {arguments:?} printed: {printed}");
        Ok(began.elapsed().as_secs_f64())
    }

    /// Times `unmoor plan` for a change of one file, first as local files and then as a pushed branch.
    pub async fn plan_one_file(&self) -> anyhow::Result<[f64; 2]> {
        let plan = async |[option, proposal]: [&str; 2]| {
            self.command(
                &["plan", "--repo", &self.git.url(), option, proposal],
                "0 to delete, 0 to create, 10 to change",
            )
            .await
        };
        self.write(0, "proposed")?;
        let local = plan(["--local", &self.git.path().display().to_string()]).await?;
        self.git.git(&["checkout", "--quiet", "-b", "proposal"])?;
        self.git.commit()?;
        self.git.git(&["checkout", "--quiet", "main"])?;
        Ok([local, plan(["--revision", "proposal"]).await?])
    }

    pub async fn delete_applications(&self, numbers: Range<usize>) -> anyhow::Result<()> {
        each(numbers.map(|it| delete(&self.hub, self.application_path().join(&format!("app{it}"))))).await
    }

    /// From deleting the first of these Applications until they and their objects are gone, and `left` remain whole.
    pub async fn tear_down(&self, numbers: Range<usize>, left: usize) -> anyhow::Result<f64> {
        let seconds = self.timed(async {
            if self.tool == Tool::Bare {
                each(self.manifests(numbers).map(|(path, _)| delete(&self.edge, path))).await?;
            } else {
                self.delete_applications(numbers).await?;
                self.applications.until("the teardown", |it| it.by_name.len() <= left).await?;
            }
            self.objects
                .until("the objects to go", |it| it.by_name.len() <= left * self.workload.objects)
                .await
                .map(drop)
        });
        let seconds = seconds.await?;
        let objects = self.edge.list(&self.object_path(), "", View::Metadata).await?;
        let count = objects.iter().filter(|it| text(&it["metadata"]["name"]).starts_with("app")).count();
        ensure!(count == left * self.workload.objects, "{count} objects are left of {left} Applications");
        Ok(seconds)
    }

    /// From deleting a Cluster to the first and the last of these terminating Applications gone.
    pub async fn release(&self, numbers: Range<usize>, cluster: &str) -> anyhow::Result<[f64; 2]> {
        let (count, began) = (numbers.len(), Instant::now());
        ensure!(self.applications.count("Terminating") == count, "some went before the release");
        let act = async {
            match self.tool {
                Tool::Bare => self.unfinalize(numbers.map(|it| format!("app{it}"))).await,
                _ => delete(&self.hub, self.ours("clusters").join(cluster)).await,
            }
        };
        let (first, last) = (
            self.applications.until("the first", |it| it.count("Terminating") < count),
            self.applications.until("the last", |it| it.count("Terminating") == 0),
        );
        let ((), first, last) = tokio::try_join!(act, first, last)?;
        Ok([first, last].map(|at| (at - began).as_secs_f64()))
    }

    /// Deletes these Applications, whose cluster does not answer, and lets the tool come to rest.
    pub async fn strand(&self, numbers: Range<usize>) -> anyhow::Result<()> {
        self.delete_applications(numbers.clone()).await?;
        self.applications.until("the deletions", |it| it.count("Terminating") == numbers.len()).await?;
        sleep(Duration::from_millis(3000 + 20 * numbers.len() as u64)).await;
        Ok(())
    }
}
