#!/bin/bash
# Runs the real AVX-512 build on a CPU that lacks it. QEMU cannot, so this boots Linux in Bochs.
# Needs Debian 12 on x86-64, with bochs, bochs-term, bochsbios, vgabios, isolinux, syslinux-common,
# xorriso and cpio. Bochs is a hundred times slower than the CPU, so it takes few tests by default.
TESTS=${TESTS:-"tests/primitives tests/portability/test_guard_pages.py \
tests/recurrent/test_gradients.py tests/recurrent/test_streams.py \
tests/recurrent/test_forward.py::test_other_frameworks_equations"}
source "$(dirname "$0")/environment.sh"

build native
both_jobs native save native "$python"
system=$checks/debian-amd64 guest=$checks/bochs/root disc=$checks/bochs/disc
tools/debian_root.sh "$system" amd64 python3.11 libstdc++6 busybox-static linux-image-cloud-amd64
rm -rf "$checks/bochs"
mkdir -p "$guest"/{bin,dev,proc,tmp,work,lib64,usr/{bin,lib}} "$disc"

cd "$system"
cp -a --parents bin/busybox usr/bin/python3.11 usr/lib/python3.11 lib/x86_64-linux-gnu \
    usr/lib/x86_64-linux-gnu/lib{stdc++,ffi,crypto,ssl,bz2,lzma}* "$guest" 2>/dev/null || true
cp boot/vmlinuz-* "$disc/linux"
cd "$checks"/venv/lib/python3.11/site-packages
cp -a numpy numpy.libs pytest _pytest py.py pluggy iniconfig packaging pygments ./*hypothesis* \
    sortedcontainers "$guest/work"
cd "$guest"
ln -s /lib/x86_64-linux-gnu/ld-linux-x86-64.so.2 lib64/
find work/numpy -name tests -prune -exec rm -r {} +
cp -a "$checks"/{native/tinyml,models/native} "$root"/{tests,pyproject.toml,tools/both_jobs.py} work
"$python" -m compileall -qq -f --invalidation-mode unchecked-hash usr/lib/python3.11 work || true

cat >work/problems.py <<'END'
from pathlib import Path
import tinyml

tinyml.show_config()
for job, solve in ("lstm", tinyml.solve_lstm), ("softmax", tinyml.solve_softmax):
    for path in sorted(Path("tests/cases", job).glob("*.in")):
        texts = solve(path.read_text()), path.with_suffix(".out").read_text()
        assert len({text.replace("-0.0000", "0.0000") for text in texts}) == 1, path
        print(path, "passed")
END
cat >init <<END
#!/bin/busybox sh
/bin/busybox --install -s /bin; mount -t proc none /proc; mount -t devtmpfs none /dev; cd /work
# NumPy stays on older instructions, so that it is an independent reference.
export TINYML_ISA=avx512 OPENBLAS_CORETYPE=Nehalem NPY_ENABLE_CPU_FEATURES=SSE42 PATH=/bin:/usr/bin
export PYTHONPATH=/work
python3.11 problems.py && python3.11 both_jobs.py load native && python3.11 both_jobs.py save avx512 &&
    python3.11 -m pytest -q -rfE --assert=plain --color=no ${tests[*]} && echo ALL PASSED
tar c avx512 | base64 >/dev/ttyS1
sleep 1; poweroff -f
END
chmod +x init
find . | cpio --quiet -o -H newc >"$disc/initrd"

cd "$checks/bochs"
cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 "$disc"
# Bochs 2.7 misreports the size of the compact XSAVE area, and Linux would then turn AVX off.
echo "default linux initrd=initrd console=ttyS0,115200 quiet mitigations=off cryptomgr.notests" \
    "clearcpuid=xsaves,xsavec" >"$disc/isolinux.cfg"
xorriso -as mkisofs -quiet -o disc.iso -b isolinux.bin -no-emul-boot -boot-load-size 4 \
    -boot-info-table "$disc"
cat >bochsrc <<END
cpu: model=corei7_skylake_x, ips=200000000
megs: 1024
display_library: term
ata0-master: type=cdrom, path=disc.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=console.txt
com2: enabled=1, mode=file, dev=models.txt
speaker: enabled=0
sound: driver=dummy
log: bochs.log
END
# Debian's Bochs starts in its debugger, and counts switching off as a failure.
echo continue | TERM=vt100 timeout 3600 bochs -q -f bochsrc >/dev/null 2>&1 || true
cat console.txt
grep -q "ALL PASSED" console.txt
base64 -di models.txt | tar x -C "$checks/models"
both_jobs native load avx512 "$python"
