//! How much memory this process can use before the system kills it.
//!
//! Linux grants allocations whatever the limit of a control group, and kills the process when it
//! touches the pages. Containers, systemd and Slurm set such limits on the process's own group or
//! on any group above it.

use std::fs;
use std::path::{Path, PathBuf};

/// The machine's memory, or what the control groups leave of theirs if that is less.
#[cold]
pub(super) fn available_bytes() -> u64 {
    let read = |path: &Path| fs::read_to_string(path).ok();
    physical_bytes().min(cgroup_room(&read).unwrap_or(u64::MAX))
}

#[cfg(target_os = "linux")]
fn physical_bytes() -> u64 {
    let info = fs::read_to_string("/proc/meminfo").ok();
    info.and_then(|info| field_bytes(&info, "MemTotal:")).unwrap_or(u64::MAX)
}

#[cfg(not(target_os = "linux"))]
fn physical_bytes() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    Some(system.total_memory()).filter(|&total| total > 0).unwrap_or(u64::MAX)
}

/// The value of a line such as `MemTotal: 1024 kB`.
fn field_bytes(text: &str, name: &str) -> Option<u64> {
    let value = text.lines().find_map(|line| line.strip_prefix(name))?;
    Some(1024 * value.split_whitespace().next()?.parse::<u64>().ok()?)
}

/// The lowest limit of the process's groups, less what it holds that the kernel cannot reclaim.
fn cgroup_room(read: &dyn Fn(&Path) -> Option<String>) -> Option<u64> {
    let groups = read(Path::new("/proc/self/cgroup"))?;
    let mounts = read(Path::new("/proc/self/mountinfo"))?;
    let files = mounts.lines().filter_map(|mount| limit_files(mount, &groups)).flatten();
    // A group without a limit holds "max" in version 2, and a huge number in version 1.
    let limit: u64 = files.filter_map(|file| read(&file)?.trim().parse().ok()).min()?;
    let status = read(Path::new("/proc/self/status")).unwrap_or_default();
    Some(limit.saturating_sub(field_bytes(&status, "RssAnon:").unwrap_or(0)))
}

/// The files with the limits of the process's group and its ancestors, if `mount`, a line of
/// mountinfo, is a hierarchy that controls memory. The formats are in cgroups(7) and proc(5).
fn limit_files(mount: &str, groups: &str) -> Option<Vec<PathBuf>> {
    let lists = |list: &str, name: &str| list.split(',').any(|item| item == name);
    let (location, filesystem) = mount.split_once(" - ")?;
    let (controller, file) = match filesystem.split(' ').collect::<Vec<_>>()[..] {
        ["cgroup2", ..] => ("", "memory.max"),
        ["cgroup", _, options] if lists(options, "memory") => ("memory", "memory.limit_in_bytes"),
        _ => return None,
    };
    let group = groups.lines().find_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        lists(controllers, controller).then_some(group)
    })?;
    let mut fields = location.split(' ').skip(3);
    let root = fields.next()?;
    let mount_point = Path::new(fields.next()?);
    // A container may see only the part of the hierarchy that is below `root`.
    let visible = Path::new(group).strip_prefix(root).ok()?;
    Some(visible.ancestors().map(|group| mount_point.join(group).join(file)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn room(files: &[(&str, &str)]) -> Option<u64> {
        cgroup_room(&|path| {
            files.iter().find(|(name, _)| Path::new(name) == path).map(|(_, text)| text.to_string())
        })
    }

    #[test]
    fn the_lowest_limit_above_a_version_2_group_counts() {
        let files = [
            ("/proc/self/cgroup", "0::/slurm/job/step\n"),
            ("/proc/self/mountinfo", "30 2 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n"),
            ("/proc/self/status", "VmRSS:\t 5 kB\nRssAnon:\t 2 kB\n"),
            ("/cg/slurm/job/step/memory.max", "max\n"),
            ("/cg/slurm/job/memory.max", "10000\n"),
            ("/cg/slurm/memory.max", "50000\n"),
            ("/cg/other/memory.max", "3000\n"),
        ];
        assert_eq!(room(&files), Some(10_000 - 2048));
    }

    #[test]
    fn a_version_1_group_is_found_below_a_containers_root() {
        let mounts = "31 2 0:27 / /cg/cpu rw - cgroup cgroup rw,cpu\n\
                      32 2 0:28 /docker/a /cg/memory rw - cgroup cgroup rw,memory\n";
        let files = [
            ("/proc/self/cgroup", "5:cpu:/\n4:memory:/docker/a/job\n0::/\n"),
            ("/proc/self/mountinfo", mounts),
            ("/cg/memory/job/memory.limit_in_bytes", "7000\n"),
            ("/cg/memory/memory.limit_in_bytes", "9223372036854771712\n"),
        ];
        assert_eq!(room(&files), Some(7000));
    }

    #[test]
    fn a_system_without_proc_has_no_limit() {
        assert_eq!(room(&[]), None);
    }
}
