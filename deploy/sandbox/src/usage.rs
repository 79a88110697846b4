//! What a process and its descendants have cost so far, from `/proc`.

use std::time::Duration;

/// Linux reports times in hundredths of a second on every architecture.
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// That of children which have ended is included.
    pub cpu: Duration,
    pub resident_bytes: u64,
    /// A page that several processes share counts once between them.
    pub proportional_bytes: u64,
    /// The anonymous memory of the first program, which is mostly its heap, without that of its children.
    pub own_heap_bytes: u64,
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, it| Self {
            cpu: sum.cpu + it.cpu,
            resident_bytes: sum.resident_bytes + it.resident_bytes,
            proportional_bytes: sum.proportional_bytes + it.proportional_bytes,
            own_heap_bytes: sum.own_heap_bytes + it.own_heap_bytes,
        })
    }
}

fn read(id: u32, file: &str) -> String {
    std::fs::read_to_string(format!("/proc/{id}/{file}")).unwrap_or_default()
}

/// The descendants of `leader`, parents first, without the shells that tether them.
pub(crate) fn programs(leader: u32) -> Vec<u32> {
    let (mut all, mut next) = (vec![leader], 0);
    while let Some(id) = all.get(next).copied() {
        for task in std::fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten() {
            let children = read(id, &format!("task/{}/children", task.file_name().display()));
            all.extend(children.split_whitespace().filter_map(|it| it.parse::<u32>().ok()));
        }
        next += 1;
    }
    all.retain(|id| read(*id, "comm") != "sh\n");
    all
}

pub(crate) fn of(leader: u32) -> Usage {
    let mut usage = Usage::default();
    for (index, id) in programs(leader).into_iter().enumerate() {
        let (stat, pages) = (read(id, "stat"), read(id, "smaps_rollup"));
        let Some((_, fields)) = stat.rsplit_once(") ") else { continue };
        let fields: Vec<u64> = fields.split(' ').map(|it| it.parse().unwrap_or(0)).collect();
        usage.cpu += TICK * fields.iter().skip(11).take(4).sum::<u64>() as u32;
        usage.resident_bytes += fields.get(21).unwrap_or(&0) * rustix::param::page_size() as u64;
        let bytes = |field| {
            let kibibytes =
                pages.lines().find_map(|it| it.strip_prefix(field)?.split_whitespace().next()?.parse().ok());
            kibibytes.unwrap_or(0u64) << 10
        };
        usage.proportional_bytes += bytes("Pss:");
        if index == 0 {
            usage.own_heap_bytes = bytes("Anonymous:");
        }
    }
    usage
}
