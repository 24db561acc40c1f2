//! Sysroots, in which the binary finds GPUs.

use std::fs;

use rustix::fs::{CWD, FileType, Mode, makedev, mknodat};

use super::{Project, sh, shared};

/// Cards, each as its architecture and its number of partitions.
pub const MI300X: [(&str, usize); 2] = [("gfx942", 8); 2];
pub const MI210: [(&str, usize); 8] = [("gfx90a", 1); 8];

const TOPOLOGY: &str = "sys/class/kfd/kfd/topology";

impl Project {
    /// Makes a sysroot with a CPU and these cards, as the kernel driver would list them.
    pub fn machine(&self, cards: &[(&str, usize)]) {
        sh(&self.aside, "rm -rf sysroot");
        let node = |number: usize, [simds, version, minor, id]: [usize; 4]| {
            let folder = self.sysroot().join(format!("{TOPOLOGY}/nodes/{number}"));
            let properties = format!(
                "simd_count {simds}\ngfx_target_version {version}\ndrm_render_minor {minor}\nunique_id {id}\n"
            );
            fs::create_dir_all(&folder)
                .and_then(|()| fs::write(folder.join("properties"), properties))
                .unwrap();
        };
        node(0, [0; 4]);
        let partitions =
            cards.iter().enumerate().flat_map(|(card, &(arch, parts))| vec![(card, arch); parts]);
        for (index, (card, arch)) in partitions.enumerate() {
            let version = match arch {
                "gfx90a" => 90010,
                "gfx942" => 90402,
                "gfx950" => 90500,
                _ => panic!("{arch}"),
            };
            node(index + 1, [152, version, 128 + index, 0x1000 + card]);
        }
        self.add_device_nodes();
    }

    /// Makes the sysroot from a real host's dump.
    pub fn real_machine(&self, dump: &str) {
        let dump = shared(&format!("hosts/{dump}")).display().to_string();
        sh(
            &self.aside,
            &format!(
                "rm -rf sysroot; mkdir -p sysroot/sys/class/kfd/kfd; cp -R '{dump}' sysroot/{TOPOLOGY}; chmod -R u+w sysroot"
            ),
        );
        self.add_device_nodes();
    }

    /// They are twins of /dev/null, with groups of their own; or without root, links to it.
    fn add_device_nodes(&self) {
        let list = format!(
            "mkdir -p dev/dri etc/podinfo; sed -n 's/^drm_render_minor \\([1-9]\\)/\\1/p' {TOPOLOGY}/nodes/*/properties"
        );
        let minors = sh(&self.sysroot(), &list);
        let renders = minors.lines().map(|minor| (format!("dri/renderD{minor}"), 993));
        for (name, group) in renders.chain([("kfd".into(), 992)]) {
            let path = self.sysroot().join("dev").join(name);
            if mknodat(CWD, &path, FileType::CharacterDevice, Mode::empty(), makedev(1, 3)).is_ok()
            {
                std::os::unix::fs::chown(&path, None, Some(group)).unwrap();
                rustix::fs::chmod(&path, Mode::from_raw_mode(0o660)).unwrap();
            } else {
                std::os::unix::fs::symlink("/dev/null", &path).unwrap();
            }
        }
    }
}
