"""Place networks on a torch device."""

import os

import torch

from scanmend.inference.networks.base import Network


def move_to_device(network: Network, device: torch.device) -> Network:
    """Move `network` to `device`, in evaluation mode and in the channels-last layout, which convolves faster."""
    for weight in network.to(device).parameters():
        if layout := {4: torch.channels_last, 5: torch.channels_last_3d}.get(weight.ndim):
            weight.data = weight.data.contiguous(memory_format=layout)
    return network.eval()


def select_device() -> torch.device:
    """Return the device that `SCANMEND_DEVICE` names, or else the available accelerator, or else the CPU."""
    if not (name := os.environ.get("SCANMEND_DEVICE")):
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:  # torch asserts that it was built for the device
        reason = str(error).splitlines()[0]
        raise OSError(f"The device {name} cannot be used; change or unset SCANMEND_DEVICE. {reason}") from error
