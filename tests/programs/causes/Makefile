SOURCE := $(dir $(lastword $(MAKEFILE_LIST)))planted.c

# The kernel cannot probe Thumb code, which is the ARM compiler's default.
INSTRUCTION_SET := $(if $(filter arm armv7,$(ARCH)),-marm)

$(OUT)/planted: $(SOURCE)
	$(CC) -g -O1 -Wall -Werror -pthread $(INSTRUCTION_SET) -o $@ $<
