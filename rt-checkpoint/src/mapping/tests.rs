use super::*;

/// What the kernel says of the mapping that holds `bytes`.
pub(crate) fn is_excluded_from_fork(bytes: &[u8]) -> bool {
    let holds_them = |line: &str| {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        let [start, end] = [start, end].map(|hex| usize::from_str_radix(hex, 16).ok());
        Some((start?..end?).contains(&bytes.as_ptr().addr()))
    };
    let smaps = std::fs::read_to_string("/proc/self/smaps").unwrap();
    let mut lines = smaps.lines().skip_while(|line| holds_them(line) != Some(true));
    lines.find(|line| line.starts_with("VmFlags")).unwrap().contains(" dc")
}

fn resident_pages(mapping: &Mapping) -> usize {
    let mut pages = vec![0_u8; mapping.len().div_ceil(page_size())];
    // SAFETY: the range is mapped, and `pages` has a byte for each of its pages.
    check(unsafe { libc::mincore(mapping.start.as_ptr().cast(), mapping.len, pages.as_mut_ptr()) })
        .unwrap();
    pages.iter().filter(|&page| page & 1 == 1).count()
}

#[test]
fn a_mapping_is_zero_aligned_and_writable() {
    for len in [0, 1, 4097, HUGE_PAGE - 1, HUGE_PAGE, 2 * HUGE_PAGE + 1] {
        let mut mapping = Mapping::zeroed(len).unwrap();
        let alignment = if len >= HUGE_PAGE { HUGE_PAGE } else { page_size() };
        assert!(mapping.as_ptr().addr().is_multiple_of(alignment));
        assert!(*mapping == vec![0; len]);
        mapping.offer_back();
        mapping.fill(7);
        mapping.populate();
        assert!(*mapping == vec![7; len]);
    }
}

#[test]
fn an_impossible_size_is_an_error() {
    for len in [usize::MAX, isize::MAX as usize, 1 << 60] {
        assert_eq!(Mapping::zeroed(len).unwrap_err().kind(), io::ErrorKind::OutOfMemory);
    }
}

#[test]
fn pages_arrive_only_when_populated() {
    let mut mapping = Mapping::zeroed(2 * HUGE_PAGE).unwrap();
    assert_eq!(resident_pages(&mapping), 0);
    mapping.populate_while(|| false);
    assert_eq!(resident_pages(&mapping), 0);
    mapping.populate();
    assert_eq!(resident_pages(&mapping), mapping.len() / page_size());
}

#[test]
fn the_kernel_knows_of_an_exclusion_from_forks() {
    let mapping = Mapping::zeroed(HUGE_PAGE).unwrap();
    assert!(!is_excluded_from_fork(&mapping));
    mapping.exclude_from_fork();
    assert!(is_excluded_from_fork(&mapping));
}

#[test]
fn mending_keeps_the_contents() {
    let mut mapping = Mapping::zeroed(3 * HUGE_PAGE).unwrap();
    mapping.fill(7);
    // Whether a huge page is free is up to the kernel.
    let _ = mend_huge_pages(mapping.as_ptr().addr() + 1, mapping.len() - 2);
    assert!(*mapping == vec![7; mapping.len()]);
    mend_huge_pages(mapping.as_ptr().addr() + 1, HUGE_PAGE).unwrap();
    mend_huge_pages(usize::MAX - 1, 100).unwrap();
}

#[test]
fn huge_pages_need_both_the_machine_and_the_process() {
    let (on, off) = ("THP_enabled:\t1\n", "THP_enabled:\t0\n");
    assert!(allows_huge_pages("always [madvise] never\n", on));
    assert!(allows_huge_pages("[always] madvise never\n", ""), "Linux 4 has no such line");
    assert!(!allows_huge_pages("always madvise [never]\n", on));
    assert!(!allows_huge_pages("[always] madvise never\n", off));
    assert!(!allows_huge_pages("", on));
}
