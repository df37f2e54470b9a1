// confine PROGRAM [ARGUMENTS]: runs a program that can neither trace nor sample this kernel.
// Its children are confined too. It guards against mistakes, not against malice.

#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <mntent.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CANNOT_CONFINE 125

#ifndef WITHOUT_SECCOMP
#define WITHOUT_SECCOMP 0
#endif

// Gives the first tracefs or debugfs that this user can write to, or NULL.
static char *writable_tracing_mount(void)
{
	FILE *mounts = setmntent("/proc/self/mounts", "r");
	char *found = NULL;

	if (!mounts)
		err(CANNOT_CONFINE, "/proc/self/mounts");
	for (struct mntent *entry; !found && (entry = getmntent(mounts));) {
		char control[PATH_MAX];

		snprintf(control, sizeof control, "%s/tracing_on", entry->mnt_dir);
		if (!strcmp(entry->mnt_type, "tracefs") && !access(control, W_OK))
			found = strdup(entry->mnt_dir);
		if (!strcmp(entry->mnt_type, "debugfs") && !access(entry->mnt_dir, W_OK))
			found = strdup(entry->mnt_dir);
	}
	endmntent(mounts);
	return found;
}

static void make_read_only(const char *path)
{
	if (mount(path, path, NULL, MS_BIND | MS_REC, NULL) ||
	    mount(NULL, path, NULL, MS_BIND | MS_REMOUNT | MS_RDONLY, NULL))
		err(CANNOT_CONFINE, "cannot make %s read-only", path);
}

// Root owns the kernel's control files, so they must leave its view. Only a privileged user gets
// a mount namespace; any other must be unable to write to them already.
static void hide_control_files(void)
{
	int has_namespace = !unshare(CLONE_NEWNS) && !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL);

	for (char *path; (path = writable_tracing_mount()); free(path))
		if (!has_namespace || umount2(path, MNT_DETACH))
			errx(CANNOT_CONFINE, "tests could write to %s; run them as a user who cannot", path);
	if (has_namespace) {
		make_read_only("/sys");
		make_read_only("/proc/sys");
	}
}

#define REFUSE(name) \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), \
	BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)

static void refuse_system_calls(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		REFUSE(perf_event_open),
		REFUSE(bpf),
		// trace-cmd, perf and KernelShark mount tracefs when they find none.
		REFUSE(mount),
		REFUSE(fsopen),
		REFUSE(move_mount),
		REFUSE(setns),
		REFUSE(init_module),
		REFUSE(finit_module),
		REFUSE(delete_module),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { sizeof rules / sizeof *rules, rules };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
		err(CANNOT_CONFINE, "cannot install a seccomp filter");
}

int main(int argc, char **argv)
{
	if (argc < 2)
		errx(2, "usage: confine PROGRAM [ARGUMENTS]");
	hide_control_files();
	if (!WITHOUT_SECCOMP)
		refuse_system_calls();
	setenv("TCMD_CONFINED", "1", 1);
	execvp(argv[1], argv + 1);
	err(127, "%s", argv[1]);
}
