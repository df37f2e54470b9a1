SOURCE := $(dir $(lastword $(MAKEFILE_LIST)))late_loop.c

# The kernel cannot probe Thumb code, which is the ARM compiler's default.
INSTRUCTION_SET := $(if $(filter arm armv7,$(ARCH)),-marm)

$(OUT)/late_loop: $(SOURCE)
	$(CC) -g -Wall -Werror -pthread $(INSTRUCTION_SET) -o $@ $<
