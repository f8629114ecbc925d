"""Holds the shell scripts that run in a pod.

A container's first process only waits, and all work arrives by `exec`. The node keeps a log of whatever the first
process prints, and none of an `exec`.
"""

import shlex
from collections.abc import Mapping, Sequence

LEASE_SECONDS = 600

# Is each container's first process. It reaps orphans, and ends on USR2, or after a whole lease with no USR1.
WAIT = f"""
exec </dev/null >/dev/null 2>&1
trap renewed=1 USR1
trap 'exit 0' USR2
renewed=1
while [ "$renewed" ]; do
    renewed=
    sleep {LEASE_SECONDS} &
    while kill -0 $!; do wait $!; [ $? -le 128 ] || renewed=1; done
done
"""

# Kills every process but the first, this shell and the one in $keep.
_KILL_THE_REST = """
for pid in /proc/[0-9]*; do
    case ${pid#/proc/} in 1 | $$ | "$keep") ;; *) kill -9 "${pid#/proc/}" 2>/dev/null ;; esac
done
"""

# Ties a container to its controller: each line renews the lease, and the end of stdin ends the container.
# It answers each line with its own id, and the number of processes that were killed for want of memory.
LIFELINE = f"""
trap '' PIPE
while read -r order; do
    kill -USR1 1
    if [ "$order" = stop ]; then {_KILL_THE_REST} fi
    kills=0
    for file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
        [ ! -r $file ] || while read -r name count; do [ "$name" != oom_kill ] || kills=$count; done <$file
    done
    echo $$ $kills
done
kill -USR2 1
"""

# Runs a script that arrives as the first line of stdin, so that no command or variable is in a URL or a pod's settings.
FROM_STDIN = ["/bin/sh", "-c", "_newline='\n'; IFS= read -r _line && eval \"$_line\"", "sh"]

# Puts in "$@" what changes to the user in $user. An `exec` has no setting for that, so the image's own tools do it.
# The names start with an underscore, so that none is one of the image's own variables.
_AS_USER = """
_name= _uid=${_user%%:*} _gid=0 _home=/
[ ! -r /etc/passwd ] || while IFS=: read -r _n _ _u _g _ _h _; do
    case $_uid in "$_n" | "$_u") _name=$_n _uid=$_u _gid=$_g _home=$_h; break ;; esac
done </etc/passwd
case $_uid in *[!0-9]*) echo "There is no user $_uid in the image." >&2; exit 126 ;; esac
case $_user in *:*) _gid=${_user#*:} _who=$_uid:$_gid ;; *) _who=${_name:-$_uid:$_gid} ;; esac
[ "$_keep_home" ] || export HOME="$_home"
case $_uid:$_gid in 0:0 | 0:root) ;; *)
    _chroot=$(PATH=/usr/sbin:/usr/bin:/sbin:/bin; command -v chroot)
    if "$_chroot" --version >/dev/null 2>&1; then
        set -- "$_chroot" --userspec="$_who" --skip-chdir / "$@"
    elif [ "$_name" ] && _su=$(command -v su); then
        set -- "$_su" -p -s /bin/sh "$_name" -- -c 'exec "$@"' sh "$@"
    else
        echo "To run a command as $_user in a pod, the image needs GNU chroot, or su and that user." >&2; exit 126
    fi
esac
"""

# The kubelet sets these in every container, and some libraries act on them.
_CLUSTER_VARIABLES = [
    *(f"KUBERNETES_SERVICE_{name}" for name in ("HOST", "PORT", "PORT_HTTPS")),
    *(f"KUBERNETES_PORT{name}" for name in ("", "_443_TCP", "_443_TCP_ADDR", "_443_TCP_PORT", "_443_TCP_PROTO")),
]

# The three ways to run "$@".
IN_PLACE = 'exec "$@"'
IN_THE_BACKGROUND = '"$@" </dev/null >/dev/null 2>&1 &'


def as_main_process(lifeline: int, *, quiet: bool) -> str:
    """Return the way to run "$@" so that all it started ends with it. An `exec` is open while any of that lives.

    A `quiet` command gets no stdin, and its output goes to stderr.
    """
    redirect = "</dev/null >&2" if quiet else ""
    return f'("$@" {redirect}); status=$?; keep={lifeline}; {_KILL_THE_REST} exit $status'


def launch(
    command: Sequence[str],
    way: str,
    *,
    max_file_bytes: int,
    max_open_files: int,
    variables: Mapping[str, str],
    folder: str | None = None,
    user: str | None = None,
    keep_home: bool = False,
) -> bytes:
    """Return the line that makes `FROM_STDIN` run a command. A pod has no setting for these limits."""
    steps = [
        f"ulimit -c 0; ulimit -f {max_file_bytes // 512}; ulimit -n {max_open_files} 2>/dev/null",
        f"unset {' '.join(_CLUSTER_VARIABLES)}",
        f"set -- {shlex.join(command)}",
    ]
    if folder:
        steps.append(f"cd {shlex.quote(folder)} || exit 126")
    if user:
        steps += [f"_user={shlex.quote(user)} _keep_home={'1' if keep_home else ''}", _AS_USER]
    steps += [f"export {shlex.quote(f'{name}={value}')}" for name, value in variables.items()]
    script = "\n".join([*steps, way])
    on_one_line = shlex.quote(script).replace("\n", "'\"$_newline\"'")
    return f"eval {on_one_line}\n".encode(errors="replace")
