# On the host, .cargo/confine builds it. This copy is for its own test, in the x86-64 guest, whose
# kernel has no seccomp.
all: $(if $(filter x86_64,$(ARCH)),$(OUT)/confine)

$(OUT)/confine: confine.c
	$(CC) -Wall -Werror -DWITHOUT_SECCOMP -o $@ $<
