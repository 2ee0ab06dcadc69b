//! How much memory this process can use before the system kills it.
//!
//! Linux grants allocations whatever the limit of a control group, and kills the process when it
//! touches the pages. Containers, systemd and Slurm set such limits on the process's own group or
//! on any group above it.

use std::fs;
use std::path::{Path, PathBuf};

/// The machine's memory, or what is left under the control groups' limit if that is less.
#[cold]
pub(super) fn available_bytes() -> u64 {
    let read = |path: &Path| fs::read_to_string(path).ok();
    physical_bytes().min(cgroup_available_bytes(&read).unwrap_or(u64::MAX))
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

/// The bytes on the line of `text` that starts with `name`, such as `MemTotal: 1024 kB`.
fn field_bytes(text: &str, name: &str) -> Option<u64> {
    let value = text.lines().find_map(|line| line.strip_prefix(name))?;
    let kibibytes: u64 = value.split_whitespace().next()?.parse().ok()?;
    Some(1024 * kibibytes)
}

/// The lowest limit of the process's groups, less its anonymous memory, which the kernel cannot
/// reclaim. Files are opened through `read`, so that tests can supply their own.
fn cgroup_available_bytes(read: &dyn Fn(&Path) -> Option<String>) -> Option<u64> {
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
    let contains = |list: &str, name: &str| list.split(',').any(|item| item == name);
    let (location, filesystem) = mount.split_once(" - ")?;
    let (controller, file) = match filesystem.split(' ').collect::<Vec<_>>()[..] {
        ["cgroup2", ..] => ("", "memory.max"),
        ["cgroup", _, options] if contains(options, "memory") => {
            ("memory", "memory.limit_in_bytes")
        }
        _ => return None,
    };

    // Each line is `id:controllers:path`.
    let group = groups.lines().find_map(|line| {
        let (_id, rest) = line.split_once(':')?;
        let (controllers, group) = rest.split_once(':')?;
        contains(controllers, controller).then_some(group)
    })?;

    // The location is `id parent device root mount_point ...`.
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

    fn available(files: &[(&str, &str)]) -> Option<u64> {
        cgroup_available_bytes(&|path| {
            let (_, text) = files.iter().find(|(name, _)| Path::new(name) == path)?;
            Some(text.to_string())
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
        assert_eq!(available(&files), Some(10_000 - 2048));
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
        assert_eq!(available(&files), Some(7000));
    }

    #[test]
    fn a_system_without_proc_has_no_limit() {
        assert_eq!(available(&[]), None);
    }
}
