//! KernelShark draws what tcmd recorded.

use kernel_tests::{host_sh, kept};

/// Prints how many pixels of the plot are coloured, as its task bars are.
/// As root, KernelShark would wait behind a warning.
const DRAW: &str = r#"
chmod -R a+rwX .
cat >draw <<'END'
kernelshark -i crc.dat >&2 &
while kill -0 $!; do
    sleep 0.5
    coloured=$(import -window root png:- | convert - -crop 530x100+85+140 -colorspace HCL -channel G \
        -separate -threshold 40% -format '%[fx:round(mean*w*h)]' info:)
    [ "$coloured" -gt 500 ] && break
done
import -window root shot.png
kill $! && echo "$coloured"
END
[ "$UID" = 0 ] && as_user='setpriv --reuid=65534 --regid=65534 --clear-groups'
HOME=$PWD TMPDIR=$PWD $as_user xvfb-run -a -s '-screen 0 1280x800x24' bash draw
"#;

#[test]
#[ignore = "needs the guest's recordings"]
fn kernelshark_draws_the_crc_recording() {
    let Some(trace) = kept("x86_64", "crc.dat") else { return };
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(trace, folder.path().join("crc.dat")).unwrap();
    let drawn = host_sh(folder.path(), DRAW).succeeds();
    assert!(drawn.stdout.trim().parse::<u32>().unwrap() > 500, "{drawn:?}");
}
