import secrets

from django import template
from django.utils.html import format_html

from accounts.idempotency import FORM_FIELD

register = template.Library()


@register.simple_tag
def idempotency_key() -> str:
    """A hidden field, with a new value each time that the page is served."""
    return format_html(
        '<input type="hidden" name="{}" value="{}">', FORM_FIELD, secrets.token_hex(16)
    )
