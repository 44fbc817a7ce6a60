/* SPDX-License-Identifier: GPL-2.0-only */
/* The module, its device, and the requests that the device takes. */
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/nsproxy.h>
#include <linux/uaccess.h>

#include "kmod/instance.h"

static int device_open(struct inode *inode, struct file *file)
{
	/* In the initial user namespace: a container's root must not reach this much kernel code.
	 */
	if (!capable(CAP_NET_RAW))
		return -EPERM;
	file->private_data = scap_instance_create(current->nsproxy->net_ns);
	return file->private_data ? nonseekable_open(inode, file) : -ENOMEM;
}

static int device_release(struct inode *inode, struct file *file)
{
	scap_instance_destroy(file->private_data);
	return 0;
}

static long set_up(struct scap_instance *instance, struct scap_kmod_setup __user *address)
{
	struct scap_kmod_setup setup;
	int error;

	if (copy_from_user(&setup, address, sizeof(setup)))
		return -EFAULT;
	error = scap_instance_set_up(instance, &setup);
	if (!error && copy_to_user(&address->layout, &instance->setup.layout, sizeof(setup.layout)))
		return -EFAULT;
	return error;
}

static long inject(struct scap_instance *instance, const void __user *address)
{
	struct scap_kmod_injection injection;

	if (instance->stage != SCAP_RUNNING || !scap_instance_has(instance, SCAP_KMOD_INJECTED))
		return -EINVAL;
	if (copy_from_user(&injection, address, sizeof(injection)))
		return -EFAULT;
	return scap_streams_inject(instance, &injection);
}

static long read_status(struct scap_instance *instance, void __user *address)
{
	struct scap_kmod_status status = { .link = READ_ONCE(instance->tap.state) };

	if (!scap_instance_is_set_up(instance))
		return -EINVAL;
	instance->mode->read_status(instance, &status);
	return copy_to_user(address, &status, sizeof(status)) ? -EFAULT : 0;
}

static long serve_locked(struct scap_instance *instance, unsigned int request,
			 unsigned long argument)
{
	void __user *address = (void __user *)argument;

	switch (request) {
	case SCAP_IOC_VERSION:
		if (instance->stage == SCAP_OPENED && argument == SCAP_KMOD_VERSION)
			WRITE_ONCE(instance->stage, SCAP_AGREED);
		return SCAP_KMOD_VERSION;
	case SCAP_IOC_SETUP:
		return set_up(instance, address);
	case SCAP_IOC_RULES:
		return scap_instance_is_set_up(instance) ?
			       scap_kernel_rules_replace(instance, address) :
			       -EINVAL;
	case SCAP_IOC_START:
		return scap_instance_start(instance);
	case SCAP_IOC_STOP:
		return scap_instance_stop(instance);
	case SCAP_IOC_INJECT:
		return inject(instance, address);
	default:
		return -ENOTTY;
	}
}

static long device_ioctl(struct file *file, unsigned int request, unsigned long argument)
{
	struct scap_instance *instance = file->private_data;
	long result;

	/* Without the lock, whose holder may be waiting for the very thread that asks. */
	if (request == SCAP_IOC_STATUS)
		return read_status(instance, (void __user *)argument);
	if (request == SCAP_IOC_QUEUE)
		return scap_queue_open(instance, file, argument);
	if (mutex_lock_interruptible(&instance->lock))
		return -ERESTARTSYS;
	result = serve_locked(instance, request, argument);
	mutex_unlock(&instance->lock);
	return result;
}

/* A mapping holds the file, and so the memory and the module. */
static int device_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct scap_instance *instance = file->private_data;

	return scap_instance_is_set_up(instance) ? scap_region_map(&instance->shared, vma) :
						   -EINVAL;
}

static const struct file_operations device_operations = {
	.owner = THIS_MODULE,
	.open = device_open,
	.release = device_release,
	.unlocked_ioctl = device_ioctl,
	.mmap = device_mmap,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = SCAP_KMOD_NAME,
	.fops = &device_operations,
	.mode = 0666, /* as for packet sockets, the capability is what counts */
};

static int __init streamcap_init(void)
{
	int error = scap_wire_init();

	if (error)
		return error;
	scap_memory_init();
	error = misc_register(&device);
	if (error)
		scap_wire_exit();
	return error;
}

static void __exit streamcap_exit(void)
{
	misc_deregister(&device);
	scap_wire_exit();
}

module_init(streamcap_init);
module_exit(streamcap_exit);
MODULE_DESCRIPTION("Flow tracking and stream reassembly for packet capture");
MODULE_LICENSE("GPL");
MODULE_VERSION(SCAP_VERSION);
