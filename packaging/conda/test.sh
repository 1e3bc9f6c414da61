# A second node loads a Numba kernel, and a C program reads what Python stored.
set -euxo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export HOME=$work JITSTASH_CONFIG=/dev/null JITSTASH_PATH=$work/tier

cat > "$work/app.py" << 'END'
import jitstash, numba
jitstash.Cache("consumer").put(b"key", b"from Python")
double = numba.njit(cache=True)(lambda x: 2 * x)
print(double(21), double.stats.cache_misses.total())
END
[[ $(jitstash run --local-dir "$work/a" -- python "$work/app.py") == "42 1" ]]
[[ $(jitstash run --local-dir "$work/b" --on-miss fail -- python "$work/app.py") == "42 0" ]]

"$CC" tests/consumer/reader.c $(pkg-config --cflags --libs jitstash) -o "$work/reader"
[[ $(JITSTASH_LOCAL_DIR=$work/c "$work/reader") == "from Python"* ]]
