//! The table and the chart.

use std::{fmt::Write, path::Path};

use crate::{profile::Profiles, run::Tool};

/// In the order of [`Tool`].
const TOOLS: [(&str, &str); 3] = [("Unmoor", "#0f766e"), ("Argo CD", "#c2410c"), ("Bare client", "#94a3b8")];

struct Row {
    what: String,
    unit: &'static str,
    /// Sorted.
    samples: [Vec<f64>; 3],
}

#[derive(Default)]
pub struct Results {
    rows: Vec<Row>,
    pub profiles: Profiles,
}

impl Tool {
    pub fn name(self) -> &'static str {
        TOOLS[self as usize].0
    }
}

pub fn mebibytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

fn median(sorted: &[f64]) -> Option<f64> {
    Some(f64::midpoint(*sorted.get(sorted.len() / 2)?, sorted[(sorted.len() - 1) / 2]))
}

pub fn rounded(value: f64) -> String {
    let decimals = [100.0, 10.0].iter().position(|least| value >= *least).unwrap_or(2);
    format!("{value:.decimals$}")
}

impl Results {
    pub fn add(&mut self, what: String, unit: &'static str, tool: Tool, value: f64) {
        eprintln!("{}: {what}: {} {unit}", tool.name(), rounded(value));
        self.insert(what, unit, tool as usize, value);
    }

    fn insert(&mut self, what: String, unit: &'static str, column: usize, value: f64) {
        let index = self.rows.iter().position(|row| row.what == what).unwrap_or_else(|| {
            self.rows.push(Row { what, unit, samples: Default::default() });
            self.rows.len() - 1
        });
        let samples = &mut self.rows[index].samples[column];
        samples.insert(samples.partition_point(|it| *it < value), value);
    }

    pub fn add_all(&mut self, other: Self) {
        for Row { what, unit, samples } in other.rows {
            for (column, values) in samples.into_iter().enumerate() {
                values.into_iter().for_each(|value| self.insert(what.clone(), unit, column, value));
            }
        }
        self.profiles.add_all(other.profiles);
    }

    /// Medians, each with its range.
    pub fn table(&self) -> String {
        let cell = |samples: &Vec<f64>| match (median(samples), samples.as_slice()) {
            (Some(median), [least, .., most]) => {
                format!("{} ({} to {})", rounded(median), rounded(*least), rounded(*most))
            }
            (median, _) => median.map(rounded).unwrap_or_default(),
        };
        let line = |row: &Row| {
            let ratio = median(&row.samples[1])
                .zip(median(&row.samples[0]))
                .map(|(theirs, ours)| format!("{:.1}", theirs / ours));
            format!(
                "| {} | {} | {} | {} |\n",
                row.what,
                row.unit,
                row.samples.each_ref().map(cell).join(" | "),
                ratio.unwrap_or_default()
            )
        };
        let header =
            "| | Unit | Unmoor | Argo CD | Bare client | Argo CD / Unmoor |\n| --- | --- | --- | --- | --- | --- |\n";
        header.to_owned() + &String::from_iter(self.rows.iter().map(line)) + "\n" + &self.profiles.table()
    }

    /// A group of bars for each time or size that Argo CD has too, each group on its own scale.
    fn chart(&self) -> Result<String, std::fmt::Error> {
        let (mut bars, mut y) = (String::new(), 8);
        for row in self.rows.iter().filter(|it| !it.samples[1].is_empty() && !it.what.contains("requests")) {
            let medians = row.samples.each_ref().map(|it| median(it));
            let longest = medians.iter().flatten().copied().fold(f64::MIN_POSITIVE, f64::max);
            y += 22;
            writeln!(bars, r#"<text x="12" y="{y}" font-weight="bold">{}</text>"#, row.what)?;
            for ((name, colour), value) in TOOLS.iter().zip(medians).filter_map(|(tool, value)| Some((tool, value?))) {
                let width = (440.0 * value / longest).max(1.0);
                y += 17;
                writeln!(
                    bars,
                    r#"<text x="12" y="{y}">{name}</text><rect x="96" y="{}" width="{width:.0}" height="13" fill="{colour}"/>"#,
                    y - 11
                )?;
                writeln!(bars, r#"<text x="{:.0}" y="{y}">{} {}</text>"#, width + 102.0, rounded(value), row.unit)?;
            }
        }
        let frame = format!(r#"width="620" height="{}""#, y + 16);
        Ok(format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" {frame} font-family="sans-serif" font-size="12"><rect {frame} fill="white"/>{bars}</svg>"#
        ))
    }

    pub fn write(&self, directory: &Path) -> anyhow::Result<()> {
        std::fs::create_dir_all(directory)?;
        std::fs::write(directory.join("results.md"), self.table())?;
        Ok(std::fs::write(directory.join("results.svg"), self.chart()?)?)
    }
}
