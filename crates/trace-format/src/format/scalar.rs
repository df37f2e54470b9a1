//! C's integer types, and the kernel's names for them.

use super::Abi;

/// An integer type of 1, 2, 4 or 8 bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Scalar {
    pub size: u8,
    pub signed: bool,
}

impl Scalar {
    pub const INT: Self = Self::signed(4);
    pub const BYTE: Self = Self::unsigned(1);

    pub const fn signed(size: u8) -> Self {
        Self { size, signed: true }
    }

    pub const fn unsigned(size: u8) -> Self {
        Self { size, signed: false }
    }

    pub const fn word(abi: Abi) -> Self {
        Self::unsigned(abi.word_bytes() as u8)
    }

    pub fn sized(size: usize, signed: bool) -> Option<Self> {
        matches!(size, 1 | 2 | 4 | 8).then_some(Self { size: size as u8, signed })
    }

    #[inline]
    pub fn bytes(self) -> usize {
        usize::from(self.size)
    }

    /// Converts as C does: cuts `value` to this type, then extends it to 64 bits.
    #[inline]
    pub fn wrap(self, value: u64) -> u64 {
        let unused = 64 - 8 * u32::from(self.size);
        if self.signed {
            ((value << unused) as i64 >> unused) as u64
        } else {
            value << unused >> unused
        }
    }

    #[inline]
    pub fn read(self, abi: Abi, data: &[u8], offset: usize) -> Option<u64> {
        abi.uint_at(data, offset, self.bytes()).map(|value| self.wrap(value))
    }

    /// The type that a declaration such as `const unsigned long` or `pid_t` names.
    pub fn named(declaration: &str, abi: Abi) -> Option<Self> {
        if declaration.contains('*') {
            return Some(Self::word(abi));
        }
        let (mut size, mut signed, mut longs) = (None, None, 0);
        for word in declaration.split_ascii_whitespace() {
            match word {
                "const" | "volatile" => {}
                "unsigned" => signed = Some(false),
                "signed" | "__signed__" => signed = Some(true),
                "char" => size = Some(1),
                "short" => size = Some(2),
                "int" => size = size.or(Some(4)),
                "long" => longs += 1,
                "enum" => return Some(Self::unsigned(4)),
                name => return Self::typedef(name, abi),
            }
        }
        let size = match longs {
            0 => size.or(signed.map(|_| 4))?,
            1 => Self::word(abi).size,
            _ => 8,
        };
        // The kernel is built with -funsigned-char.
        Some(Self { size, signed: signed.unwrap_or(size > 1) })
    }

    fn typedef(name: &str, abi: Abi) -> Option<Self> {
        let word = Self::word(abi).size;
        let name = name.trim_start_matches("__kernel_").trim_start_matches('_');
        Some(match name {
            "u8" | "uint8_t" | "u_char" | "unchar" | "bool" | "Bool" | "blk_status_t" => Self::BYTE,
            "s8" | "int8_t" => Self::signed(1),
            "u16" | "uint16_t" | "le16" | "be16" | "sum16" | "ushort" | "u_short" | "umode_t"
            | "sa_family_t" => Self::unsigned(2),
            "s16" | "int16_t" => Self::signed(2),
            "u32" | "uint32_t" | "le32" | "be32" | "wsum" | "uint" | "u_int" | "gfp_t"
            | "dev_t" | "uid_t" | "gid_t" | "fmode_t" | "blk_opf_t" | "blk_mq_req_flags_t"
            | "req_flags_t" | "slab_flags_t" | "vm_fault_t" | "isolate_mode_t" | "poll_t"
            | "nid_t" | "block_t" | "tid_t" | "ext4_lblk_t" | "ext4_group_t" | "projid_t"
            | "zap_flags_t" | "fop_flags_t" | "xfs_agnumber_t" | "xfs_agblock_t"
            | "xfs_agino_t" | "xfs_extlen_t" => Self::unsigned(4),
            "s32" | "int32_t" | "pid_t" | "clockid_t" | "rwf_t" | "key_t" | "key_serial_t"
            | "ext4_grpblk_t" | "pci_power_t" | "suspend_state_t" | "snd_pcm_state_t"
            | "snd_pcm_format_t" => Self::INT,
            "u64" | "uint64_t" | "le64" | "be64" | "sector_t" | "blkcnt_t" | "ext4_fsblk_t"
            | "gpa_t" | "gfn_t" | "hpa_t" | "kvm_pfn_t" | "netdev_features_t" | "xfs_ino_t"
            | "xfs_fsblock_t" | "xfs_fileoff_t" | "xfs_filblks_t" | "erofs_nid_t"
            | "erofs_off_t" => Self::unsigned(8),
            "s64" | "int64_t" | "loff_t" | "ktime_t" | "time64_t" | "qsize_t" | "xfs_daddr_t"
            | "xfs_off_t" | "xfs_lsn_t" | "xfs_fsize_t" => Self::signed(8),
            "size_t" | "ulong" | "u_long" | "ulong_t" | "uintptr_t" | "pgoff_t" | "ino_t"
            | "vm_flags_t" | "gva_t" | "irq_hw_number_t" | "snd_pcm_uframes_t" => {
                Self::unsigned(word)
            }
            "ssize_t" | "off_t" | "long_t" | "intptr_t" | "ptrdiff_t" | "time_t" | "clock_t"
            | "snd_pcm_sframes_t" => Self::signed(word),
            _ => return None,
        })
    }
}
